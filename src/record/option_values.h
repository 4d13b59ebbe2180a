/* The values of a job's options, once they have been parsed. */
#pragma once

#include "base/units.h"
#include "policy/ladder.h"

typedef struct JobOptions {
    Size limit;
    Size gpu_limit;                /* on each device */
    Size max_limit, max_gpu_limit; /* the administrator's */
    double max_grace_s;
    Policy policy;
    int checkpoint_signal;
    bool checkpoint_command; /* the owner's process knows and runs it; the daemon only asks */
    bool hard_limit, dry_run, no_trim, no_recorder;
} JobOptions;

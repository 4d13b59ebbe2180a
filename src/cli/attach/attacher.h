/* lb-attach: enters each Python of a job, also those that start later, and hands their probes' connections to the
 * daemon, whose socket they may not be able to reach. When it leaves, the probes switch themselves off. */
#pragma once

#include "cli/follow.h"

typedef enum AttachNews {
    ATTACH_ENTERED,
    ATTACH_REFUSED,
    ATTACH_NEEDS_ROOT,
    ATTACH_SETTLED, /* every process that was there at the start has had one of the above, or has no Python */
} AttachNews;

typedef struct AttachReport {
    AttachNews news;
    pid_t pid;
    Error reason; /* it continues "process N" */
} AttachReport;

/* It sends an AttachReport for each event on `channel`. Unless it `stays` until the job's end, it leaves when the other
 * side shuts that down, and closes its own when the hooks are off. */
_Noreturn void attacher_main(const Path *socket, json_t *job, pid_t pid, int channel, bool stays);

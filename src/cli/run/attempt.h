/* One start of a command under `run`, from its registration to its end. */
#pragma once

#include "base/paths.h"
#include "cli/arguments.h"
#include "cli/run/relay.h"
#include "cli/run/report.h"

typedef struct AttemptResult {
    int status; /* the command's, as from waitpid */

    bool interrupted; /* the user sent a signal that means "end" */
    bool saving;      /* it exited in the time that it was given for a checkpoint */
    bool was_lost;    /* for a while, no daemon watched it */
    double seconds;
    Path socket;
    json_t *job; /* as last seen, or NULL if it was never watched; the caller's */
} AttemptResult;

int attempt_run(const Arguments *arguments, Relay *relay, Report *report, int64_t restarts, AttemptResult *ret,
                Error *error);

/* Whether this is a signal with which people end a command. */
bool signal_means_end(int signal);

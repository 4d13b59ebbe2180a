/* The last moments of a job: its last messages and its exit status are waited for, and then its outcome is settled. */
#pragma once

#include "guard/job.h"

void ending_start(Job *job);
void ending_finish(Job *job);

/* For a job with no process left. True for a short while, if something is still to come. */
bool ending_is_waiting(Job *job);

/* From `run`. Either may be NAN. The job need not be live. */
void ending_take_exit(Job *job, double exit_code, double signal);

/* At each look of a job that has processes, since its command may have left them behind. */
void ending_update(Job *job);

/* Whether an exit has been reported that has no outcome yet. */
bool ending_is_unsettled(const Job *job);

/* Sets the outcome from all that is known now, and raises the alert of a death by memory. */
void ending_settle(Job *job);

/* What a job's owner can ask for. The caller's rights have been checked. */
#pragma once

#include "guard/guard.h"

/* Fails with -EDOM, and says what would happen, if a limit among the changes is near or below what the job holds. */
int control_check_room(const Job *job, json_t *changes, Error *error);

int control_set(Guard *guard, Job *job, json_t *changes, bool by_root, Error *error);
int control_pause(Guard *guard, Job *job, Error *error);
int control_resume(Guard *guard, Job *job, Error *error);

/* TERM, grace, KILL. With `signalled`, the job already has a signal of the user's pending, and gets no TERM. */
int control_stop(Guard *guard, Job *job, bool signalled, Error *error);

/* Lets the job go, unbraked, and deletes its record. */
int control_forget(Guard *guard, Job *job, bool by_root, Error *error);

/* A report from the owner's `leakbrake` process. `exit_code` may be NAN. */
void control_checkpoint_done(Job *job, double exit_code, bool is_all);

/* Growth is judged afresh from here on. */
int control_segment(Job *job, Error *error);

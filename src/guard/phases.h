/* Growth that looks like a leak in the job's total, and is none: a slow import, or a sweep of ever larger trials. */
#pragma once

#include "guard/job.h"

void phases_start(Job *job);
void phases_finish(Job *job);

/* Call it after each sample, before anything is done about the verdict. `t` is of the job's own clock. */
void phases_sample(Job *job, double t);

/* One of its processes is in the middle of importing modules. */
void phases_note_import(Job *job, pid_t pid);

/* Makes and frees a job's live part, with each module's state. */
#pragma once

#include "guard/guard.h"

/* For a job that is in the registry. Takes over the tree, and the directory of the cgroup that brakes it unless that is
 * -1. `is_empty` is for a job that has not started its command yet. */
void live_start(Guard *guard, Job *job, const Tree *tree, int brake_cgroup, bool is_empty);

/* Its alerts end. Whatever holds it stays. */
void live_finish(Guard *guard, Job *job);

/* For a job with no process left: keeps its last figures and its series, and finishes the live part. */
void live_retire(Guard *guard, Job *job);

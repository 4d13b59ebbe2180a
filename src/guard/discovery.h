/* When a job's new processes are looked for. */
#pragma once

#include "guard/guard.h"

/* With `may_have_children`, a kernel without lists of children must first have all its processes listed. */
void discovery_start(Guard *guard, Job *job, bool may_have_children);
void discovery_finish(Job *job);

/* Whether that first list is still awaited. It is not awaited for long. */
bool discovery_is_pending(const Job *job, double now_s);

void discovery_update(Guard *guard, Job *job, double now_s);

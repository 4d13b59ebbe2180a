/* Looks at the jobs and pools that are due: measure, decide, enforce. */
#pragma once

#include "guard/guard.h"

void round_start(Guard *guard);
void round_run(Guard *guard, double now_s);

/* When the next round is needed. It may be infinite. */
double round_due_s(void);

/* Lets go of every throttle. Pauses stay. */
void round_stop(Guard *guard);

/* After that, once nothing is in flight beside the loop. */
void round_finish(Guard *guard);

/* When the GPUs are surveyed. */
#pragma once

#include "gpu/helper.h"
#include "guard/guard.h"

void gpus_start(Guard *guard);
void gpus_finish(void);

/* It has the latest survey. */
const GpuHelper *gpus_helper(void);

/* Infinite if nothing needs a survey. */
double gpus_due_s(void);

/* At the end of each round. */
void gpus_tend(Guard *guard, double now_s);

/* Somebody is looking at the machine, so it is surveyed for a while even with no job. */
void gpus_want(double seconds);
#define GPUS_FOR_A_LOOK_S 10.0
#define GPUS_FOR_SCRAPES_S 130.0

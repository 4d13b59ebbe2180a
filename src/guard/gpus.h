/* When the GPUs are surveyed, and whether an ended job's memory has come back. */
#pragma once

#include "guard/guard.h"

void gpus_start(Guard *guard);

/* Infinite if nothing needs a survey. */
double gpus_due_s(const Guard *guard);
void gpus_tend(Guard *guard, double now_s);

/* Somebody is looking at the machine, so it is surveyed for a while even with no job. */
void gpus_want(Guard *guard, double seconds);
#define GPUS_FOR_A_LOOK_S 10.0
#define GPUS_FOR_SCRAPES_S 130.0

/* For a job with no process left. True while its record should wait for the answer. */
bool gpus_await_release(Guard *guard, Job *job, double now_s);

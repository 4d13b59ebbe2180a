/* From a job's processes to its detectors: what is read, and how often. */
#pragma once

#include "daemon/guard.h"

/* Reads the cheap counters. False if the job has no process left. */
bool measure_job(Job *job, double now_s);

/* Hands the reading to the detectors: as a sample when one is due, and otherwise as a poll. */
void measure_feed(Job *job);

/* Until the next regular sample. */
double measure_next_sample_s(const Job *job);

/* Starts a sweep for the exact footprint, if one is needed and the budget allows. */
void measure_plan_sweep(Guard *guard, Job *job, double now_s);

/* Starts a sweep now. When it is done, the policy is asked again with the reading confirmed. */
int measure_confirm(Guard *guard, Job *job);

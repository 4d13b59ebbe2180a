/* From a job's processes to its detectors: what is read, and how often. */
#pragma once

#include "guard/guard.h"

/* Reads the cheap counters. False if the job has no process left. */
bool measure_job(const Guard *guard, Job *job, double now_s);

/* Works the footprint and the ceiling out anew from the counters as they were last read. */
void measure_estimate(const Guard *guard, Job *job);

/* Hands the reading to the detectors: as a sample when one is due, and otherwise as a poll. */
void measure_feed(Job *job);

/* Until the next regular sample. */
double measure_next_sample_s(const Job *job);

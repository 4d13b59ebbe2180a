/* From a job's processes to its detectors: what is read, and how often. */
#pragma once

#include "guard/guard.h"

/* `is_empty` is for a job that has not started its command yet, and so holds nothing that a scan could find. */
void measure_start(Job *job, bool is_empty);
void measure_finish(Job *job);

/* Goes on from what an earlier daemon measured. */
void measure_restore(Job *job, const Figures *last);

/* Reads the cheap counters. False if the job has no process left. */
bool measure_job(Guard *guard, Job *job, double now_s);

/* Works the footprint and the ceiling out anew from the counters as they were last read. */
void measure_estimate(const Guard *guard, Job *job);

/* Hands the reading to the detectors: as a sample when one is due, and otherwise as a poll. */
void measure_feed(Job *job);

/* Until the next regular sample. */
double measure_next_sample_s(const Job *job);

/* Has the next look come now, and take a sample. */
void measure_sample_soon(Job *job);

/* A scan has been taken in. It may have shown that the peak since the one before was too high. */
void measure_note_scan(Job *job, bool has_refuted_peak);
bool measure_awaits_first_scan(const Job *job);

/* The best estimate of a job's footprint and its peak, without what its probes' searches have taken. */
#pragma once

#include "guard/job.h"

void estimate_start(Job *job);
void estimate_finish(Job *job);

/* For a footprint that has just been worked out. */
void estimate_leave_out_searches(Job *job);

/* Takes that footprint as the latest. */
void estimate_update(Job *job);

/* The last one while it had any memory. */
double estimate_bytes(const Job *job);

/* A scan may refute the part of the peak that was only estimated. */
void estimate_note_scan(Job *job, bool has_refuted_peak);

/* For a reading from elsewhere: an earlier daemon's, or the job's own as it exits. */
void estimate_raise_peak(Job *job, double bytes);

/* A probe reports its own memory a moment late. So what the peak has gained during a search is taken back at the end of
 * it, as far as a search could account for that. */
void estimate_begin_search(Job *job);
void estimate_end_search(Job *job);

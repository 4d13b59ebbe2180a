/* Which of a job's processes grow, and what its growth looks like from outside. */
#pragma once

#include "diagnose/link.h"
#include "guard/job.h"
#include "guard/measured.h"

void growers_start(Job *job);
void growers_finish(Job *job);

/* At each look. */
void growers_follow(Job *job);

/* The probe in the process that has grown most, with its share of the job's growth. NULL if that has none. */
ProbeLink *growers_choose_probe(const Job *job, const Resource *subject, double *ret_share);

/* The tables of those that have grown most. Returns how many. */
size_t growers_choose_tables(const Job *job, const Resource *subject, int *tables, size_t max_count);

/* Over which time the tables should be read. */
TableQuestion growers_question(const Job *job, const Resource *subject, bool is_sprint);

/* `from_s` is the time from which they were. */
Observed growers_observe(const Job *job, const Resource *subject, bool is_sprint, double from_s);

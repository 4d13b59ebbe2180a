/* When a job's memory is scanned, and what follows from the result. Scans run beside the loop, within a budget. */
#pragma once

#include "guard/guard.h"

/* Called with the result in place, unless the job has finished meanwhile. */
typedef void AfterScan(Guard *guard, Job *job);

/* After measure_start. */
void scans_start(Job *job);
void scans_finish(Job *job);

/* Starts a scan if the bounds of the footprint are far enough apart, and the budget allows. */
void scans_plan(Guard *guard, Job *job, double now_s, AfterScan *after);

/* Starts a scan now. */
int scans_confirm(Guard *guard, Job *job, AfterScan *after);

/* The result of one that is in flight will not be used. */
void scans_discard(Job *job);

/* In the last one. */
size_t scans_unreadable_processes(const Job *job);

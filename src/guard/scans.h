/* When a job's memory is scanned, and what follows from the result. Scans run beside the loop, within a budget. */
#pragma once

#include "guard/guard.h"

/* Called with the result in place, unless the job has finished meanwhile. */
typedef void AfterScan(Guard *guard, Job *job);

/* For a job that has not started its command yet, and so holds nothing that a scan could find. */
void scans_skip_first(Job *job);

/* Starts a scan if the bounds of the footprint are far enough apart, and the budget allows. */
void scans_plan(Guard *guard, Job *job, double now_s, AfterScan *after);

/* Starts a scan now. */
int scans_start(Guard *guard, Job *job, AfterScan *after);

/* Prometheus' text format. Only running jobs have series, and no label is free text but a job's name and its run. */
#pragma once

#include "control/access.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Release it with free(). */
char *metrics_render(Guard *guard, const Caller *caller, const StoredJobs *stored);

/* What `stored` must answer. */
Query metrics_query(const Guard *guard, const Caller *caller);

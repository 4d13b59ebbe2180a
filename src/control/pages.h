/* Lists of jobs and alerts, oldest first, a page at a time. */
#pragma once

#include "control/access.h"

int pages_of_jobs(const Guard *guard, const Request *request, json_t **ret, Error *error);
int pages_of_alerts(const Guard *guard, const Request *request, json_t **ret, Error *error);

/* The alert as this caller may see it, or NULL. `job` is NULL for the machine's own. */
json_t *pages_view_alert(const Guard *guard, const Caller *caller, const Job *job, json_t *alert);

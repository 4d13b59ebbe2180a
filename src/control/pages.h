/* Lists of jobs and alerts, oldest first, a page at a time. */
#pragma once

#include "control/access.h"

/* What the page needs from the store. `kind` is QUERY_JOBS or QUERY_ALERTS. */
int pages_query(const Guard *guard, const Request *request, QueryKind kind, Query *ret, Error *error);

/* The request has the answer to that query. */
json_t *pages_make(const Guard *guard, const Request *request, const Query *query);

/* The alert as this caller may see it. `record` is NULL for the machine's own. */
json_t *pages_view_alert(const Caller *caller, const Record *record, const Alert *alert);

/* All that the dashboard's first page shows, in one answer. */
#pragma once

#include "control/access.h"

Query overview_query(const Guard *guard, const Caller *caller);

/* The part that comes from that query's answer. A stream keeps it for as long as the history stays the same. */
json_t *overview_stored_part(const Caller *caller, const StoredJobs *stored);

json_t *overview_make(Guard *guard, const Caller *caller, const json_t *stored_part);

/* Joins what a query found in the store with the jobs in memory, which are always the later. */
#pragma once

#include "guard/guard.h"
#include "store/query.h"

/* Moves the records into the registry as finished jobs. They leave it again when nothing more is to be saved. */
void history_load(Guard *guard, StoredJobs *stored);

/* Whether a record from the store counts: its job is neither in memory nor being deleted. */
bool history_is_current(const Guard *guard, const Record *record);

/* What jobs have used and asked for, added up from a table whose rows outlast them. */
#pragma once

#include <sqlite3.h>

#include "base/json.h"

/* For a QUERY_USAGE. Its :left_out has the documents of the jobs in memory, which are later than the store's. */
extern const char totals_statement[];

/* Runs that statement. NULL if it fails. */
json_t *totals_read(sqlite3_stmt *row);

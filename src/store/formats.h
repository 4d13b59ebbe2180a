/* The formats of jobs.db. PRAGMA user_version says which one a file has. */
#pragma once

/* The one at index n takes a database from format n to n + 1. A released one is never changed. */
extern const char *const migrations[];
extern const int latest_format;

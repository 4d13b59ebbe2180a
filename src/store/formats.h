/* The formats of jobs.db. PRAGMA user_version says which one a file has. */
#pragma once

/* The one at index n takes a database from format n to n + 1. A released one is never changed. */
extern const char *const migrations[];
extern const int latest_format;

/* A row of the table `usage`, and its values for a job's `id` and `document`. */
// clang-format off
#define USAGE_COLUMNS \
    "id, owner_uid, user, name, labels, started_unix_s, until_unix_s, peak_bytes, byte_seconds, limit_byte_seconds," \
    " gpu_byte_seconds, gpu_limit_byte_seconds, out_of_memory"
#define OF_JOB(field) "json_extract(document, '$.job." field "')"
#define USAGE_OF_DOCUMENT \
    "id, " OF_JOB("owner_uid") ", " OF_JOB("user") ", " OF_JOB("name") ", " OF_JOB("labels") ", " \
    OF_JOB("started_unix_s") ", " OF_JOB("started_unix_s") " + ifnull(" OF_JOB("elapsed_s") ", 0), " \
    OF_JOB("peak_bytes") ", max(0, ifnull(" OF_JOB("usage.byte_seconds") ", " OF_JOB("byte_seconds") ")), " \
    "max(0, " OF_JOB("usage.limit_byte_seconds") "), max(0, " OF_JOB("usage.gpu_byte_seconds") "), " \
    "max(0, " OF_JOB("usage.gpu_limit_byte_seconds") "), " \
    "ifnull(" OF_JOB("outcome.kind") " = 'out_of_memory' OR " OF_JOB("ended_by") " NOT IN ('request', 'gpu_pause'), 0)"
// clang-format on

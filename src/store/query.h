/* Questions about finished jobs. Each takes time for what it returns, and not for all that is stored. */
#pragma once

#include "record/options.h"
#include "record/record.h"
#include "store/store.h"

#define QUERY_ANY_OWNER (-1)

typedef enum QueryKind {
    QUERY_NONE,
    QUERY_JOB,          /* the one whose id is `text`, whoever owns it, and the latest that has that name */
    QUERY_TWO_JOBS,     /* the same for `text` and for `other_text` */
    QUERY_RUNS,         /* the one whose id is `text`, and the latest before it that had its command */
    QUERY_USAGE,        /* totals since `since_unix_s`, by `text`: "user", "name" or "label:KEY" */
    QUERY_SERIES,       /* the one whose id is `text`, with its series */
    QUERY_JOB_OF_ALERT, /* whose id is `text` */
    QUERY_JOBS,         /* those that started after `after_ms` and the id `text`, and ended since `since_unix_s` */
    QUERY_ALERTS,       /* the same for alerts; it returns their jobs */
    QUERY_LATEST,       /* those that ended last, and the number of all */
    QUERY_ENDED,        /* by leakbrake or the kernel, and not on request, since `since_unix_s` */
} QueryKind;

typedef struct Query {
    QueryKind kind;
    int64_t owner;
    int64_t viewer; /* for QUERY_LATEST: as many again of this user's */
    char text[JOB_MAX_NAME + sizeof "label:"], other_text[JOB_MAX_NAME + 1];
    int64_t after_ms;
    double since_unix_s;
    int limit;
} Query;

typedef struct StoredJobs {
    QueryKind kind; /* that it answers */
    List records;
    char *series;
    json_t *totals;
    int64_t count;
    Error failure; /* empty unless the store could not be read */
} StoredJobs;

/* `left_out` is a JSON array of ids, or for QUERY_USAGE of documents. It may run in another thread than store_write. */
void query_run(Store *store, const Query *query, const char *left_out, StoredJobs *ret);
void stored_jobs_finish(StoredJobs *stored);

/* Jobs in SQLite, so that they outlast the daemon and need none of its memory. Any call may wait for the disk. */
#pragma once

#include "base/error.h"
#include "record/alert.h"

typedef struct Store Store;

/* In the place of a job's id: the machine's own alerts, and the notices that the last daemon did not deliver. */
#define STORE_MACHINE "machine"
#define STORE_NOTICES "notices"

typedef struct Change {
    char id[JOB_ID_SIZE];
    char *document; /* JSON; NULL deletes the job */
    char *series;   /* CSV; NULL leaves what is stored */
    bool is_running;
} Change;

/* Which finished jobs are kept. */
typedef struct Retention {
    int64_t max_jobs;
    double oldest_unix_s;
} Retention;

/* A damaged database, or one from a later release, is left as it is and reported. With NULL for `path`, the store is in
 * memory. */
int store_open(const char *path, Store **ret, Error *error);
void store_close(Store *store);

/* All or nothing. `retention` may be NULL. Returns 1 if it has left jobs to drop for the next call.
 */
int store_write(Store *store, const Change *changes, size_t count, const Retention *retention, Error *error);

/* The jobs that were running when they were last stored, oldest first. */
int store_each_running(Store *store, void (*visit)(const char *id, const char *document, void *context), void *context,
                       Error *error);

/* NULL if there is none. Release it with free(). */
char *store_read_series(Store *store, const char *id);
char *store_read_document(Store *store, const char *id);

/* The same, of STORE_MACHINE or STORE_NOTICES. */
char *store_read_other(Store *store, const char *id);

/* Infinite if it is stored as running, and NAN if it is not stored. */
double store_finished_unix_s(Store *store, const char *id);

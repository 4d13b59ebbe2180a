/* Jobs in SQLite, so that they outlast the daemon. */
#pragma once

#include "base/error.h"

typedef struct Store Store;

/* In the place of a job's id: the machine's own alerts, and the notices that the last daemon did not deliver. */
#define STORE_MACHINE "machine"
#define STORE_NOTICES "notices"

typedef struct Record {
    char id[16];
    char *document; /* JSON; NULL deletes the job */
    char *series;   /* CSV; NULL leaves what is stored */
} Record;

/* A damaged database, or one from a later release, is left as it is and reported. */
int store_open(const char *path, Store **ret, Error *error);
void store_close(Store *store);

/* All or nothing. It may block, and may run in another thread than the readers below, one call at a time. */
int store_write(Store *store, const Record *records, size_t count, Error *error);

/* Oldest first. */
int store_each(Store *store, void (*visit)(const char *id, const char *document, void *context), void *context,
               Error *error);

/* NULL if there is none. Release it with free(). */
char *store_read_series(Store *store, const char *id);

/* The same, of STORE_MACHINE or STORE_NOTICES. */
char *store_read_other(Store *store, const char *id);

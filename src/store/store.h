/* Jobs in SQLite, so that they outlast the daemon. */
#pragma once

#include "base/error.h"

typedef struct Store Store;

/* In the place of a job's id: the record of the machine's own alerts. */
#define STORE_MACHINE "machine"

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

/* The same, of the record STORE_MACHINE. */
char *store_read_machine(Store *store);

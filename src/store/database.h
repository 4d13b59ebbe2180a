/* For the store's own modules: its connections, and SQLite's errors. */
#pragma once

#include <sqlite3.h>
#include <stdatomic.h>

#include "base/error.h"

typedef struct Store {
    sqlite3 *writer, *reader;
    char *path;             /* NULL for one in memory */
    atomic_bool is_damaged; /* then nothing more is written */
} Store;

static inline void statement_finish(sqlite3_stmt **statement) {
    sqlite3_finalize(*statement);
}
#define AUTO_STATEMENT CLEANUP(statement_finish)

/* Describes the connection's last failure. */
int database_fail(Store *store, sqlite3 *connection, Error *error);

/* For a background thread, before it uses a connection. SQLite writes to a mapped file, and on a frozen disk that page
 * fault would hold up every thread that needs memory. A system call holds up only its own. */
void database_wait_for_disk(const Store *store);

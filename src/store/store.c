#include "store/store.h"

#include <errno.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/paths.h"

#define FORMAT_VERSION 1

struct Store {
    sqlite3 *writer, *reader;
};

static void finalize(sqlite3_stmt **statement) {
    sqlite3_finalize(*statement);
}
#define AUTO_STATEMENT CLEANUP(finalize)

static int fail(sqlite3 *database, Error *error) {
    return error_set(error, -EIO, "%s", sqlite3_errmsg(database));
}

static int execute(sqlite3 *database, const char *sql, Error *error) {
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : fail(database, error);
}

/* A write-ahead log needs shared memory, which a network file system cannot give. */
static bool is_on_nfs(const char *path) {
    Path copy = path_format("%s", path);
    struct statfs status;
    return statfs(dirname(copy.text), &status) == 0 && status.f_type == NFS_SUPER_MAGIC;
}

static int read_version(sqlite3 *database, Error *error) {
    AUTO_STATEMENT sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(database, "PRAGMA user_version", -1, &query, NULL) || sqlite3_step(query) != SQLITE_ROW)
        return fail(database, error);
    return sqlite3_column_int(query, 0);
}

static int prepare_database(Store *store, const char *path, Error *error) {
    if (sqlite3_open(path, &store->writer))
        return fail(store->writer, error);
    sqlite3_busy_timeout(store->writer, 2000);
    int r = read_version(store->writer, error);
    if (r > FORMAT_VERSION)
        return error_set(error, -EPROTO, "a later release wrote it (format %d; this one reads %d)", r, FORMAT_VERSION);
    if (r == 0)
        r = execute(store->writer,
                    "BEGIN; CREATE TABLE jobs (id TEXT PRIMARY KEY, document TEXT NOT NULL, series TEXT);"
                    "PRAGMA user_version = 1; COMMIT",
                    error);
    if (r >= 0 && !is_on_nfs(path))
        r = execute(store->writer, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error);
    if (r >= 0 && sqlite3_open_v2(path, &store->reader, SQLITE_OPEN_READONLY, NULL))
        return fail(store->reader, error);
    return r;
}

int store_open(const char *path, Store **ret, Error *error) {
    Store *store = must(calloc(1, sizeof *store));
    int r = prepare_database(store, path, error);
    if (r < 0) {
        store_close(store);
        return r;
    }
    *ret = store;
    return 0;
}

void store_close(Store *store) {
    if (!store)
        return;
    sqlite3_close(store->reader);
    sqlite3_close(store->writer);
    free(store);
}

static int write_record(sqlite3 *database, const Record *record, Error *error) {
    const char *sql = record->document ? "INSERT INTO jobs VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE "
                                         "SET document = ?2, series = coalesce(?3, series)"
                                       : "DELETE FROM jobs WHERE id = ?1";
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(database, sql, -1, &statement, NULL))
        return fail(database, error);
    const char *values[] = {record->id, record->document, record->series};
    for (int i = 0; i < (record->document ? 3 : 1); i++)
        sqlite3_bind_text(statement, i + 1, values[i], -1, SQLITE_STATIC);
    return sqlite3_step(statement) == SQLITE_DONE ? 0 : fail(database, error);
}

int store_write(Store *store, const Record *records, size_t count, Error *error) {
    int r = execute(store->writer, "BEGIN IMMEDIATE", error);
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = write_record(store->writer, &records[i], error);
    if (r >= 0)
        r = execute(store->writer, "COMMIT", error);
    if (r < 0)
        sqlite3_exec(store->writer, "ROLLBACK", NULL, NULL, NULL);
    return r;
}

int store_each(Store *store, void (*visit)(const char *id, const char *document, void *context), void *context,
               Error *error) {
    AUTO_STATEMENT sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(store->reader,
                           "SELECT id, document FROM jobs ORDER BY json_extract(document, '$.job.started_unix_s')", -1,
                           &query, NULL))
        return fail(store->reader, error);
    int r;
    while ((r = sqlite3_step(query)) == SQLITE_ROW)
        visit((const char *)sqlite3_column_text(query, 0) ?: "", (const char *)sqlite3_column_text(query, 1) ?: "",
              context);
    return r == SQLITE_DONE ? 0 : fail(store->reader, error);
}

char *store_read_series(Store *store, const char *id) {
    AUTO_STATEMENT sqlite3_stmt *query = NULL;
    if (!store || sqlite3_prepare_v2(store->reader, "SELECT series FROM jobs WHERE id = ?1", -1, &query, NULL))
        return NULL;
    sqlite3_bind_text(query, 1, id, -1, SQLITE_STATIC);
    const unsigned char *series = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_text(query, 0) : NULL;
    return series ? strdup((const char *)series) : NULL;
}

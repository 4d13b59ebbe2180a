#include "store/store.h"

#include <errno.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/paths.h"

/* The one at index n takes a database from format n to n + 1. A released one is never changed. */
static const char *const migrations[] = {
    "CREATE TABLE jobs (id TEXT PRIMARY KEY, document TEXT NOT NULL, series TEXT);",

    "CREATE TABLE machine (id TEXT PRIMARY KEY, document TEXT NOT NULL);"
    "CREATE VIEW alerts AS SELECT jobs.id AS job_id, json_extract(value, '$.raised_unix_s') AS raised_unix_s,"
    " json_extract(value, '$.kind') AS kind, json_extract(value, '$.state') AS state,"
    " json_extract(value, '$.message') AS message FROM jobs, json_each(document, '$.job.alerts');"
    "CREATE VIEW events AS SELECT jobs.id AS job_id, json_extract(value, '$.at_unix_s') AS at_unix_s,"
    " json_extract(value, '$.kind') AS kind, json_extract(value, '$.dry_run') AS dry_run,"
    " json_extract(value, '$.message') AS message FROM jobs, json_each(document, '$.job.events');",
};

#define FORMAT_VERSION ((int)COUNT_OF(migrations))

#define SMALL_CACHE "PRAGMA cache_size = -64"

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

static int read_number(sqlite3 *database, const char *sql, Error *error) {
    AUTO_STATEMENT sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(database, sql, -1, &query, NULL) || sqlite3_step(query) != SQLITE_ROW)
        return fail(database, error);
    return sqlite3_column_int(query, 0);
}

/* Nothing is written until the file is known to be ours, whole, and of a format that we know. */
static int check_database(sqlite3 *database, Error *error) {
    error_set(error, 0, "it is not one of leakbrake's");
    int version = read_number(database, "PRAGMA user_version", error);
    if (version > FORMAT_VERSION)
        return error_set(error, -EPROTO, "a later release wrote it (format %d; this one reads %d)", version,
                         FORMAT_VERSION);
    if (version < 0 || (version == 0 && read_number(database, "SELECT count(*) FROM sqlite_master", error) != 0))
        return -EPROTO;
    if (version > 0 && read_number(database, "SELECT quick_check = 'ok' FROM pragma_quick_check", error) != 1)
        return error_set(error, -EIO, "it is damaged");
    return version;
}

static int migrate(sqlite3 *database, int version, Error *error) {
    int r = execute(database, "BEGIN IMMEDIATE", error);
    for (; r >= 0 && version < FORMAT_VERSION; version++)
        r = execute(database, migrations[version], error);
    if (r >= 0)
        r = execute(database, path_format("PRAGMA user_version = %d; COMMIT", FORMAT_VERSION).text, error);
    return r;
}

static int prepare_database(Store *store, const char *path, Error *error) {
    if (sqlite3_open(path, &store->writer))
        return fail(store->writer, error);
    sqlite3_busy_timeout(store->writer, 2000);
    /* With the log's files kept, a daemon that starts on a full disk can still read its jobs. */
    sqlite3_file_control(store->writer, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    int r = check_database(store->writer, error);
    if (r >= 0 && r < FORMAT_VERSION)
        r = migrate(store->writer, r, error);
    if (r >= 0 && !is_on_nfs(path))
        r = execute(store->writer, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error);
    if (r >= 0)
        r = execute(store->writer, SMALL_CACHE "; PRAGMA journal_size_limit = 4194304", error);
    sqlite3_db_release_memory(store->writer);
    if (r >= 0 && sqlite3_open_v2(path, &store->reader, SQLITE_OPEN_READONLY, NULL))
        return fail(store->reader, error);
    return r < 0 ? r : execute(store->reader, SMALL_CACHE, error);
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
    bool is_machine = strcmp(record->id, STORE_MACHINE) == 0 || strcmp(record->id, STORE_NOTICES) == 0;
    const char *sql = is_machine         ? "REPLACE INTO machine VALUES (?1, ?2)"
                      : record->document ? "INSERT INTO jobs VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE "
                                           "SET document = ?2, series = coalesce(?3, series)"
                                         : "DELETE FROM jobs WHERE id = ?1";
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(database, sql, -1, &statement, NULL))
        return fail(database, error);
    const char *values[] = {record->id, record->document, record->series};
    for (int i = 0; i < (int)COUNT_OF(values) && i < sqlite3_bind_parameter_count(statement); i++)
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
                           "SELECT id, document FROM jobs ORDER BY CASE WHEN json_valid(document) THEN "
                           "json_extract(document, '$.job.started_unix_s') END",
                           -1, &query, NULL))
        return fail(store->reader, error);
    int r;
    while ((r = sqlite3_step(query)) == SQLITE_ROW)
        visit((const char *)sqlite3_column_text(query, 0) ?: "", (const char *)sqlite3_column_text(query, 1) ?: "",
              context);
    return r == SQLITE_DONE ? 0 : fail(store->reader, error);
}

static char *read_text(Store *store, const char *sql, const char *id) {
    AUTO_STATEMENT sqlite3_stmt *query = NULL;
    if (!store || sqlite3_prepare_v2(store->reader, sql, -1, &query, NULL))
        return NULL;
    sqlite3_bind_text(query, 1, id, -1, SQLITE_STATIC);
    const unsigned char *text = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_text(query, 0) : NULL;
    return text ? strdup((const char *)text) : NULL;
}

char *store_read_series(Store *store, const char *id) {
    return read_text(store, "SELECT series FROM jobs WHERE id = ?1", id);
}

char *store_read_other(Store *store, const char *id) {
    return read_text(store, "SELECT document FROM machine WHERE id = ?1", id);
}

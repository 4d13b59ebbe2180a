#include "store/store.h"

#include <errno.h>
#include <libgen.h>
#include <linux/magic.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/paths.h"
#include "store/database.h"
#include "store/formats.h"

#define SMALL_CACHE "PRAGMA cache_size = -64"
#define BUSY_TIMEOUT_MS 2000
/* So that a lowered bound does not hold up the changes of running jobs. */
#define MAX_DROPS_AT_ONCE 200

static int execute(Store *store, const char *sql, Error *error) {
    return sqlite3_exec(store->writer, sql, NULL, NULL, NULL) == SQLITE_OK ? 0
                                                                           : database_fail(store, store->writer, error);
}

/* A write-ahead log needs shared memory, which a network file system cannot give. */
static bool is_on_nfs(const char *path) {
    Path copy = path_format("%s", path);
    struct statfs status;
    return statfs(dirname(copy.text), &status) == 0 && status.f_type == NFS_SUPER_MAGIC;
}

static int read_number(Store *store, const char *sql, Error *error) {
    AUTO_STATEMENT sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(store->writer, sql, -1, &query, NULL) || sqlite3_step(query) != SQLITE_ROW)
        return database_fail(store, store->writer, error);
    return sqlite3_column_int(query, 0);
}

/* Nothing is written until the file is known to be ours, and of a format that we know. Only a migration reads all of
 * it, so only that is worth a check of every page. */
static int check_database(Store *store, Error *error) {
    error_set(error, 0, "it is not one of leakbrake's");
    int version = read_number(store, "PRAGMA user_version", error);
    if (version > latest_format)
        return error_set(error, -EPROTO, "a later release wrote it (format %d; this one reads %d)", version,
                         latest_format);
    if (version < 0 || (version == 0 && read_number(store, "SELECT count(*) FROM sqlite_master", error) != 0))
        return -EPROTO;
    const char *check = version < latest_format
                            ? "SELECT quick_check = 'ok' FROM pragma_quick_check"
                            : "SELECT 1, (SELECT max(rowid) FROM jobs), (SELECT max(rowid) FROM machine), (SELECT "
                              "max(uid) FROM owners),"
                              " (SELECT max(started_ms) FROM summaries), (SELECT max(raised_ms) FROM alert_times),"
                              " (SELECT max(rowid) FROM usage)";
    if (version > 0 && read_number(store, check, error) != 1)
        return error_set(error, -EIO, "it is damaged");
    return version;
}

static int migrate(Store *store, int version, Error *error) {
    int r = execute(store, "BEGIN IMMEDIATE", error);
    for (; r >= 0 && version < latest_format; version++)
        r = execute(store, migrations[version], error);
    if (r >= 0)
        r = execute(store, path_format("PRAGMA user_version = %d; COMMIT", latest_format).text, error);
    return r;
}

static int prepare_database(Store *store, const char *path, Error *error) {
    if (sqlite3_open_v2(path ?: ":memory:", &store->writer,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_FULLMUTEX, NULL))
        return database_fail(store, store->writer, error);
    sqlite3_busy_timeout(store->writer, BUSY_TIMEOUT_MS);
    /* With the log's files kept, a daemon that starts on a full disk can still read its jobs. */
    sqlite3_file_control(store->writer, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    int r = check_database(store, error);
    if (r >= 0 && r < latest_format)
        r = migrate(store, r, error);
    if (!path) {
        store->reader = store->writer;
        return r;
    }
    if (r >= 0 && !is_on_nfs(path))
        r = execute(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error);
    if (r >= 0)
        r = execute(store, SMALL_CACHE "; PRAGMA journal_size_limit = 4194304", error);
    sqlite3_db_release_memory(store->writer);
    if (r < 0)
        return r;
    if (sqlite3_open_v2(path, &store->reader, SQLITE_OPEN_READONLY | SQLITE_OPEN_FULLMUTEX, NULL) ||
        sqlite3_busy_timeout(store->reader, BUSY_TIMEOUT_MS) ||
        sqlite3_exec(store->reader, SMALL_CACHE, NULL, NULL, NULL))
        return database_fail(store, store->reader, error);
    return 0;
}

int store_open(const char *path, Store **ret, Error *error) {
    Store *store = must(calloc(1, sizeof *store));
    store->path = path ? must(strdup(path)) : NULL;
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
    if (store->reader != store->writer)
        sqlite3_close(store->reader);
    sqlite3_close(store->writer);
    free(store->path);
    free(store);
}

static int write_change(Store *store, const Change *change, Error *error) {
    bool is_machine = strcmp(change->id, STORE_MACHINE) == 0 || strcmp(change->id, STORE_NOTICES) == 0;
    const char *sql = is_machine         ? "REPLACE INTO machine VALUES (?1, ?2)"
                      : change->document ? "INSERT INTO jobs VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE "
                                           "SET document = ?2, series = coalesce(?3, series)"
                                         : "DELETE FROM jobs WHERE id = ?1";
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(store->writer, sql, -1, &statement, NULL))
        return database_fail(store, store->writer, error);
    const char *values[] = {change->id, change->document, change->series};
    for (int i = 0; i < (int)COUNT_OF(values) && i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_text(statement, i + 1, values[i], -1, SQLITE_STATIC);
    return sqlite3_step(statement) == SQLITE_DONE ? 0 : database_fail(store, store->writer, error);
}

/* Returns whether there was one. */
static int drop_one(Store *store, const char *choice, double value, Error *error) {
    AUTO_STATEMENT sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(store->writer, choice, -1, &statement, NULL))
        return database_fail(store, store->writer, error);
    sqlite3_bind_double(statement, 1, value);
    return sqlite3_step(statement) == SQLITE_DONE ? sqlite3_changes(store->writer) > 0
                                                  : database_fail(store, store->writer, error);
}

static int drop_old_jobs(Store *store, const Retention *retention, Error *error) {
    static const char too_old[] =
        "DELETE FROM jobs WHERE id = (SELECT id FROM summaries WHERE finished_unix_s < ?1 LIMIT 1)";
    /* Of the user who has most, so that nobody's short jobs push out everybody's history. By its end, not its start: a
     * month-long job must outlast the short ones that began after it. */
    static const char too_many[] =
        "DELETE FROM jobs WHERE id = (SELECT id FROM summaries WHERE finished_unix_s NOT NULL"
        " AND owner_uid = (SELECT uid FROM owners ORDER BY finished_jobs DESC LIMIT 1) ORDER BY finished_unix_s LIMIT "
        "1)";
    for (int i = 0; i < MAX_DROPS_AT_ONCE; i++) {
        int r = drop_one(store, too_old, retention->oldest_unix_s, error);
        if (r == 0 && (r = read_number(store, "SELECT total(finished_jobs) FROM owners", error)) > 0)
            r = r > retention->max_jobs ? drop_one(store, too_many, 0, error) : 0;
        if (r <= 0)
            return r;
    }
    return 1;
}

static int write_changes(Store *store, const Change *changes, size_t count, const Retention *retention, Error *error) {
    if (store->is_damaged)
        return error_set(error, -EIO, "the database is damaged, and is left as it is");
    database_wait_for_disk(store);
    int r = execute(store, "BEGIN IMMEDIATE", error);
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = write_change(store, &changes[i], error);
    if (r >= 0 && retention)
        r = drop_old_jobs(store, retention, error);
    if (r >= 0 && execute(store, "COMMIT", error) >= 0)
        return r;
    sqlite3_exec(store->writer, "ROLLBACK", NULL, NULL, NULL);
    return -EIO;
}

int store_write(Store *store, const Change *changes, size_t count, const Retention *retention, Error *error) {
    static pthread_mutex_t transaction = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&transaction);
    int r = write_changes(store, changes, count, retention, error);
    pthread_mutex_unlock(&transaction);
    return r;
}

int store_each_running(Store *store, void (*visit)(const char *id, const char *document, void *context), void *context,
                       Error *error) {
    AUTO_STATEMENT sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(store->reader,
                           "SELECT id, document FROM summaries INDEXED BY summaries_by_end CROSS JOIN jobs USING (id)"
                           " WHERE finished_unix_s IS NULL ORDER BY started_ms",
                           -1, &query, NULL))
        return database_fail(store, store->reader, error);
    int r;
    while ((r = sqlite3_step(query)) == SQLITE_ROW)
        visit((const char *)sqlite3_column_text(query, 0) ?: "", (const char *)sqlite3_column_text(query, 1) ?: "",
              context);
    return r == SQLITE_DONE ? 0 : database_fail(store, store->reader, error);
}

static char *read_text(Store *store, const char *sql, const char *id) {
    AUTO_STATEMENT sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(store->reader, sql, -1, &query, NULL))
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

char *store_read_document(Store *store, const char *id) {
    return read_text(store, "SELECT document FROM jobs WHERE id = ?1", id);
}

double store_finished_unix_s(Store *store, const char *id) {
    AUTO_FREE char *text = read_text(store, "SELECT ifnull(finished_unix_s, 'inf') FROM summaries WHERE id = ?1", id);
    return text ? strtod(text, NULL) : NAN;
}

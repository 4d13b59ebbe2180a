#include "store/query.h"

#include <assert.h>

#include "record/post_mortem.h"
#include "store/database.h"
#include "store/totals.h"

#define DOCUMENTS_OF(ids) "SELECT document FROM jobs WHERE id IN (" ids ")"
#define WANTED(id) " (:owner < 0 OR owner_uid = :owner) AND " id " NOT IN (SELECT value FROM json_each(:left_out)) "

/* A unary + keeps SQLite from using that column's index. */
// clang-format off
#define NAMED(text) \
    "SELECT " text " UNION SELECT * FROM (SELECT id FROM summaries WHERE name = " text \
    " AND +finished_unix_s NOT NULL AND" WANTED("id") "ORDER BY started_ms DESC LIMIT 1)"

static const char *const statements[] = {
    [QUERY_JOB] = DOCUMENTS_OF(NAMED(":text")),
    [QUERY_TWO_JOBS] = DOCUMENTS_OF(NAMED(":text") " UNION " NAMED(":other_text")),
    [QUERY_RUNS] = DOCUMENTS_OF(
        "SELECT :text UNION SELECT * FROM (SELECT id FROM summaries INDEXED BY summaries_by_command"
        " WHERE command = (SELECT command FROM summaries WHERE id = :text) AND owner_uid = :owner"
        " AND started_ms < (SELECT started_ms FROM summaries WHERE id = :text)"
        " AND" WANTED("id") "ORDER BY started_ms DESC LIMIT :limit)"),
    [QUERY_SERIES] = DOCUMENTS_OF(":text"),
    [QUERY_JOB_OF_ALERT] = DOCUMENTS_OF("SELECT job_id FROM alert_times WHERE id = :text"),
    /* A first page of recent jobs begins at the earliest start among them, and not at the start of the history. */
    [QUERY_JOBS] = DOCUMENTS_OF(
        "SELECT id FROM summaries WHERE started_ms >= CASE WHEN :after_ms > 0 OR :since <= 0 THEN :after_ms ELSE"
        " (SELECT min(started_ms) FROM summaries INDEXED BY summaries_by_end WHERE finished_unix_s >= :since) END"
        " AND (+started_ms > :after_ms OR +id > :text) AND +finished_unix_s >= :since AND" WANTED("id")
        "ORDER BY started_ms, id LIMIT :limit"),
    [QUERY_ALERTS] = DOCUMENTS_OF(
        "SELECT job_id FROM alert_times WHERE (raised_ms, id) > (:after_ms, :text)"
        " AND ifnull(closed_unix_s >= :since, 1) AND" WANTED("job_id") "ORDER BY raised_ms, id LIMIT :limit"),
    [QUERY_LATEST] = DOCUMENTS_OF(
        "SELECT * FROM (SELECT id FROM summaries WHERE finished_unix_s NOT NULL AND" WANTED("id")
        "ORDER BY finished_unix_s DESC LIMIT :limit) UNION SELECT * FROM (SELECT id FROM summaries INDEXED BY"
        " summaries_by_end WHERE finished_unix_s NOT NULL AND owner_uid = :viewer AND" WANTED("id")
        "ORDER BY finished_unix_s DESC LIMIT :limit)"),
    [QUERY_ENDED] = DOCUMENTS_OF(
        "SELECT id FROM summaries WHERE finished_unix_s >= :since AND ended_by != 'request' AND" WANTED("id")
        "ORDER BY finished_unix_s DESC LIMIT :limit"),
};
// clang-format on

/* A statement need not have every parameter. */
static sqlite3_stmt *prepare(Store *store, const char *sql, const Query *query, const char *left_out) {
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(store->reader, sql, -1, &statement, NULL))
        return NULL;
    sqlite3_bind_int64(statement, sqlite3_bind_parameter_index(statement, ":owner"), query->owner);
    sqlite3_bind_int64(statement, sqlite3_bind_parameter_index(statement, ":viewer"), query->viewer);
    sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":text"), query->text, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":other_text"), query->other_text, -1,
                      SQLITE_STATIC);
    sqlite3_bind_int64(statement, sqlite3_bind_parameter_index(statement, ":after_ms"), query->after_ms);
    sqlite3_bind_double(statement, sqlite3_bind_parameter_index(statement, ":since"), query->since_unix_s);
    sqlite3_bind_int(statement, sqlite3_bind_parameter_index(statement, ":limit"), query->limit);
    sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":left_out"), left_out, -1, SQLITE_STATIC);
    return statement;
}

static void read_records(Store *store, const Query *query, const char *left_out, StoredJobs *stored) {
    AUTO_STATEMENT sqlite3_stmt *statement = prepare(store, statements[query->kind], query, left_out);
    int r = SQLITE_ERROR;
    while (statement && (r = sqlite3_step(statement)) == SQLITE_ROW) {
        json_auto_t *document = json_loads((const char *)sqlite3_column_text(statement, 0) ?: "", 0, NULL);
        Record *record = post_mortem_complete(record_from_store(json_object_get(document, "job")));
        if (record && record->state == JOB_FINISHED)
            list_append(&stored->records, record);
        else
            record_destroy(&record);
    }
    if (r != SQLITE_DONE)
        database_fail(store, store->reader, &stored->failure);
}

static void read_totals(Store *store, const Query *query, const char *in_memory, StoredJobs *stored) {
    AUTO_STATEMENT sqlite3_stmt *statement = prepare(store, totals_statement, query, in_memory);
    if (!statement || !(stored->totals = totals_read(statement)))
        database_fail(store, store->reader, &stored->failure);
}

static int64_t count_jobs(Store *store, const Query *query) {
    AUTO_STATEMENT sqlite3_stmt *statement =
        prepare(store, "SELECT total(finished_jobs) FROM owners WHERE :owner < 0 OR uid = :owner", query, "");
    return statement && sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
}

void query_run(Store *store, const Query *query, const char *left_out, StoredJobs *ret) {
    assert(query->kind > QUERY_NONE && query->kind < COUNT_OF(statements));
    *ret = (StoredJobs){.kind = query->kind};
    database_wait_for_disk(store);
    if (query->kind == QUERY_USAGE)
        read_totals(store, query, left_out, ret);
    else
        read_records(store, query, left_out, ret);
    if (query->kind == QUERY_SERIES)
        ret->series = store_read_series(store, query->text);
    if (query->kind == QUERY_LATEST)
        ret->count = count_jobs(store, query);
}

void stored_jobs_finish(StoredJobs *stored) {
    FOR_EACH_ITEM (Record, record, &stored->records)
        record_destroy(&(Record *){record});
    list_finish(&stored->records);
    free(stored->series);
    json_decref(stored->totals);
    *stored = (StoredJobs){0};
}

#include "store/totals.h"

#include <math.h>

#include "store/formats.h"

#define MAX_GROUPS 1000
/* Peaks under this share of what was asked for are far below it. */
#define FAR_BELOW_SHARE 0.5

// clang-format off
/* A job that began before the period counts with the share of its time that lies within. */
const char totals_statement[] =
    "WITH latest (" USAGE_COLUMNS ") AS (SELECT " USAGE_OF_DOCUMENT " FROM"
    "  (SELECT json_extract(value, '$.job.id') AS id, value AS document FROM json_each(:left_out))),"
    " jobs AS (SELECT *, CASE WHEN started_unix_s >= :since THEN 1.0"
    "  ELSE (until_unix_s - :since) / (until_unix_s - started_unix_s) END / (3600.0 * 1073741824) AS scale FROM"
    "  (SELECT * FROM usage WHERE id NOT IN (SELECT id FROM latest) UNION ALL SELECT * FROM latest)"
    "  WHERE until_unix_s >= :since AND (:owner < 0 OR owner_uid = :owner))"
    " SELECT CASE :text WHEN 'user' THEN ifnull(user, owner_uid || '') WHEN 'name' THEN name"
    "  ELSE (SELECT value FROM json_each(labels) WHERE key = substr(:text, 7)) END AS grouped,"
    " count(*), total(out_of_memory), total(limit_byte_seconds IS NULL),"
    " sum(byte_seconds * scale) AS used, sum(limit_byte_seconds * scale), sum(gpu_byte_seconds * scale),"
    " sum(gpu_limit_byte_seconds * scale),"
    " sum(min(peak_bytes * (until_unix_s - started_unix_s), limit_byte_seconds) * scale)"
    " FROM jobs GROUP BY grouped ORDER BY used DESC, grouped";
// clang-format on

enum { JOBS, OUT_OF_MEMORY, OLDER_JOBS, USED, LIMIT, GPU_USED, GPU_LIMIT, PEAKS, SUMS };

/* With all its digits, since a short job's hours are far below 1. */
static json_t *hours(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

/* Takes over `key`. */
static json_t *describe(json_t *key, const double sums[static SUMS]) {
    double share = sums[PEAKS] / sums[LIMIT];
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:o}", "key", key, "jobs", json_whole(sums[JOBS]),
                     "used_gib_hours", hours(sums[USED]), "limit_gib_hours", hours(sums[LIMIT]), "gpu_used_gib_hours",
                     hours(sums[GPU_USED]), "gpu_limit_gib_hours", hours(sums[GPU_LIMIT]), "out_of_memory",
                     json_whole(sums[OUT_OF_MEMORY]), "peak_share", json_figure(share), "asks_too_much",
                     share < FAR_BELOW_SHARE, "older_jobs", json_whole(sums[OLDER_JOBS]));
}

static void add_row(sqlite3_stmt *row, double sums[static SUMS]) {
    for (int i = 0; i < SUMS; i++)
        if (sqlite3_column_type(row, i + 1) != SQLITE_NULL)
            sums[i] = fmax(sums[i], 0) + sqlite3_column_double(row, i + 1);
}

json_t *totals_read(sqlite3_stmt *row) {
    double rest[SUMS] = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    int r;
    json_auto_t *totals = json_array();
    while ((r = sqlite3_step(row)) == SQLITE_ROW) {
        double sums[SUMS] = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
        bool has_room = json_array_size(totals) < MAX_GROUPS;
        const char *key = (const char *)sqlite3_column_text(row, 0);
        add_row(row, has_room ? sums : rest);
        if (has_room)
            json_array_append_new(totals, describe(key ? json_text(key) : json_null(), sums));
    }
    if (rest[JOBS] > 0)
        json_array_append_new(totals, describe(json_string("(all others)"), rest));
    return r == SQLITE_DONE ? json_incref(totals) : NULL;
}

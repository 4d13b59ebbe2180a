#include "control/stream.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "control/archive.h"
#include "control/overview.h"
#include "control/publish.h"

#define OVERVIEW_INTERVAL_S 1.0
#define KEEP_ALIVE_S 10.0
/* Of a core, for all the overviews of one user. */
#define BUDGET 0.02

struct Stream {
    Caller caller;
    bool wants_overview;
    json_int_t last_id;
    double overview_due_s, sent_s;
    json_t *stored_part; /* of the overview; NULL until it has been fetched */
    uint64_t history_version;
    json_t *sent_rows; /* by job id, a hash of each; NULL unless only changes are wanted */
};

Stream *stream_create(const Request *request) {
    const char *last_id = request->last_event_id;
    bool wants_changes = json_text_is(request->query, "overview", "changes");
    Stream *stream = must(malloc(sizeof *stream));
    *stream = (Stream){.caller = request->caller,
                       .sent_rows = wants_changes ? json_object() : NULL,
                       .wants_overview = wants_changes || json_text_is(request->query, "overview", "1"),
                       .last_id = last_id ? strtoll(last_id, NULL, 10) : publish_last_id()};
    if (stream->last_id > publish_last_id())
        stream->last_id = publish_last_id();
    return stream;
}

void stream_destroy(Stream **stream) {
    if (*stream) {
        json_decref((*stream)->stored_part);
        json_decref((*stream)->sent_rows);
    }
    free(*stream);
    *stream = NULL;
}

double stream_due_s(const Stream *stream) {
    double due_s = fmin(stream->sent_s + KEEP_ALIVE_S, stream->wants_overview ? stream->overview_due_s : INFINITY);
    return stream->last_id < publish_last_id() ? 0 : fmin(due_s, stream->caller.expires_s);
}

static void write_message(FILE *out, const char *type, const json_t *data) {
    AUTO_FREE char *text = must(json_dumps(data, JSON_COMPACT | JSON_DIGITS));
    fprintf(out, "event: %s\ndata: %s\n\n", type, text);
}

/* A summary has only the alerts, without their words. */
static json_t *visible_data(const Stream *stream, const Guard *guard, const json_t *item) {
    json_int_t owner = json_integer_value(json_object_get(item, "owner"));
    json_t *data = json_object_get(item, "data");
    if (owner < 0 ? stream->caller.known : access_owns(&stream->caller, (uid_t)owner))
        return json_incref(data);
    if (!json_text_is(item, "type", "alert") || !access_gives_summary(guard, &stream->caller))
        return NULL;
    Alert *alert = fields_from_json(&alert_schema, json_object_get(data, "alert"));
    json_t *summary = fields_to_json(&alert_schema, alert, DETAIL_PUBLIC);
    fields_destroy(&alert_schema, alert);
    return json_pack("{s:O, s:O, s:O, s:s, s:o}", "change", json_object_get(data, "change"), "host",
                     json_object_get(data, "host"), "user", json_object_get(data, "user"), "text", "", "alert",
                     summary);
}

static void write_feed(FILE *out, Stream *stream, const Guard *guard) {
    size_t index;
    json_t *item;
    json_array_foreach (stream->last_id < publish_last_id() ? publish_feed() : NULL, index, item) {
        json_int_t id = json_integer_value(json_object_get(item, "id"));
        json_auto_t *data = id > stream->last_id ? visible_data(stream, guard, item) : NULL;
        if (data) {
            fprintf(out, "id: %lld\n", id);
            write_message(out, json_get_text(item, "type"), data);
        }
    }
    stream->last_id = publish_last_id();
}

/* FNV-1a. */
static int add_to_hash(const char *text, size_t size, void *hash) {
    for (size_t i = 0; i < size; i++)
        *(uint64_t *)hash = (*(uint64_t *)hash ^ (unsigned char)text[i]) * UINT64_C(0x100000001b3);
    return 0;
}

static void keep_changes(Stream *stream, json_t *overview) {
    json_t *changed = json_array(), *gone = json_array(), *hashes = json_object(), *row;
    const char *id;
    size_t index;
    json_array_foreach (json_object_get(overview, "jobs"), index, row) {
        uint64_t hash = UINT64_C(0xcbf29ce484222325);
        json_dump_callback(row, add_to_hash, &hash, JSON_COMPACT);
        id = json_get_text(row, "id");
        json_object_set_new(hashes, id, json_integer((json_int_t)(hash >> 1)));
        if (!json_equal(json_object_get(hashes, id), json_object_get(stream->sent_rows, id)))
            json_array_append(changed, row);
    }
    json_object_foreach (stream->sent_rows, id, row)
        if (!json_object_get(hashes, id))
            json_array_append_new(gone, json_string(id));
    json_object_set_new(overview, "jobs", changed);
    json_object_set_new(overview, "gone", gone);
    field_set_json(&stream->sent_rows, hashes);
}

static void write_overview(FILE *out, Stream *stream, Guard *guard, double now_s) {
    json_auto_t *overview = overview_make(guard, &stream->caller, stream->stored_part);
    if (stream->sent_rows)
        keep_changes(stream, overview);
    write_message(out, "overview", overview);
    TokenBucket *bucket = &registry_account(&guard->registry, stream->caller.uid)->overviews;
    token_bucket_spend(bucket, (clock_now_s() - now_s) / BUDGET, now_s);
    stream->overview_due_s = now_s + fmax(OVERVIEW_INTERVAL_S, token_bucket_wait_s(bucket, now_s));
}

bool stream_needs_history(Stream *stream, const Guard *guard, Query *ret) {
    bool is_current = stream->stored_part && stream->history_version == archive_history_version() &&
                      !*json_get_text(stream->stored_part, "failure");
    if (!stream->wants_overview || is_current || clock_now_s() < stream->overview_due_s)
        return false;
    stream->history_version = archive_history_version();
    *ret = overview_query(guard, &stream->caller);
    return true;
}

void stream_take_history(Stream *stream, const StoredJobs *stored) {
    field_set_json(&stream->stored_part, overview_stored_part(&stream->caller, stored));
}

ssize_t stream_read(Stream *stream, Guard *guard, char **ret) {
    double now_s = clock_now_s();
    if (now_s >= stream->caller.expires_s || !(stream->caller.known || access_gives_summary(guard, &stream->caller)))
        return -1;
    size_t size;
    FILE *out = must(open_memstream(ret, &size));
    if (now_s - stream->sent_s >= KEEP_ALIVE_S)
        fputs(": leakbrake\n\n", out);
    write_feed(out, stream, guard);
    if (stream->stored_part && now_s >= stream->overview_due_s)
        write_overview(out, stream, guard, now_s);
    fclose(out);
    stream->sent_s = size > 0 ? now_s : stream->sent_s;
    return (ssize_t)size;
}

#include "control/publish.h"

#include <math.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/log.h"
#include "control/archive.h"
#include "guard/alerts.h"
#include "notify/journal.h"
#include "notify/notice.h"

#define MAX_IN_FEED 256
#define MAX_FOR_JOURNAL 4096
#define LAST_DELIVERY_S 3.0

static struct {
    json_t *feed;
    json_int_t last_id;
    json_t *journal; /* entries that wait; NULL if events go to standard error */
    bool is_sending;
    json_t *told; /* of the machine's own alerts */
    uint64_t alert_changes;
    Outbox outbox;
    uint64_t actions[ACTION_KILL + 1];
} state;

void publish_start(void) {
    state.feed = json_array();
    /* Ids go on rising across a restart, so that a stream can be taken up where it broke. */
    state.last_id = (json_int_t)(clock_unix_s() * 1000);
    state.told = json_object();
    state.journal = journal_is_ours() ? json_array() : NULL;
}

const json_t *publish_feed(void) {
    return state.feed;
}

json_int_t publish_last_id(void) {
    return state.last_id;
}

uint64_t publish_action_count(Action action) {
    return state.actions[action];
}

Outbox *publish_outbox(void) {
    return &state.outbox;
}

static void send_entries(void *entries) {
    journal_send(entries);
}

static void finish_sending(void *entries) {
    state.is_sending = false;
    json_decref(entries);
}

static void flush_journal(void) {
    if (state.is_sending || json_array_size(state.journal) == 0)
        return;
    json_t *entries = state.journal;
    state.journal = json_array();
    state.is_sending = true;
    if (background_run(send_entries, finish_sending, entries) < 0)
        finish_sending(entries);
}

static void add_to_feed(const Job *job, const char *type, json_t *data) {
    json_push_bounded(state.feed,
                      json_pack("{s:I, s:I, s:s, s:O}", "id", ++state.last_id, "owner",
                                job ? (json_int_t)job->owner : -1, "type", type, "data", data),
                      MAX_IN_FEED);
}

static void publish_events(Job *job) {
    size_t index;
    json_t *event;
    json_array_foreach (json_object_get(job->facts, "events"), index, event) {
        if (json_get_number(event, "number") <= job->published_event)
            continue;
        job->published_event = json_get_number(event, "number");
        for (Action action = ACTION_CHECKPOINT; action <= ACTION_KILL; action++)
            state.actions[action] +=
                json_text_is(event, "kind", action_name(action)) && !json_get_flag(event, "dry_run");
        if (state.journal)
            json_push_bounded(state.journal, journal_entry(job->facts, event), MAX_FOR_JOURNAL);
        else
            log_line("%s: %s %s", job->id, job_name(job), json_get_text(event, "message"));
        json_auto_t *data = json_pack("{s:s, s:s}", "job_id", job->id, "job_name", job_name(job));
        json_object_update(data, event);
        add_to_feed(job, "event", data);
    }
}

static json_t *collect(Registry *registry, Job *job) {
    json_t *notices = json_array(), *alerts = job ? json_object_get(job->facts, "alerts") : registry->alerts;
    if (job && !job->told && json_array_size(alerts) > 0)
        job->told = json_object();
    if (json_array_size(alerts) > 0)
        notices_collect(notices, job ? job->told : state.told, alerts, job ? json_get_text(job->facts, "user") : NULL);
    return notices;
}

static void publish_alerts(Registry *registry, Job *job) {
    json_auto_t *notices = collect(registry, job);
    size_t index;
    json_t *notice;
    json_array_foreach (notices, index, notice) {
        add_to_feed(job, "alert", notice);
        outbox_post(&state.outbox, notice);
        if (!job && state.journal)
            json_push_bounded(state.journal, journal_entry(NULL, notice), MAX_FOR_JOURNAL);
        else if (!job)
            log_line("%s", json_get_text(notice, "text"));
    }
}

void publish_skip(Registry *registry, Job *job) {
    json_decref(collect(registry, job));
    const json_t *events = job ? json_object_get(job->facts, "events") : NULL;
    if (json_array_size(events) > 0)
        job->published_event = json_get_number(json_array_get(events, json_array_size(events) - 1), "number");
}

double publish_changes(Registry *registry) {
    FOR_EACH_JOB (job, registry) {
        if (job->published_revision == job->revision)
            continue;
        job->published_revision = job->revision;
        publish_events(job);
        publish_alerts(registry, job);
    }
    if (state.alert_changes != alert_changes)
        publish_alerts(registry, NULL);
    state.alert_changes = alert_changes;
    flush_journal();
    return outbox_tend(&state.outbox) ? clock_now_s() + OUTBOX_POLL_S : INFINITY;
}

static int store_notices(const json_t *notices) {
    AUTO_FREE char *document = must(json_dumps(notices, JSON_COMPACT | JSON_DIGITS));
    Error ignored;
    return store_write(archive_store(), &(Record){STORE_NOTICES, document, NULL}, 1, &ignored);
}

void publish_send_stored(void) {
    AUTO_FREE char *document = store_read_other(archive_store(), STORE_NOTICES);
    json_auto_t *notices = document ? json_loads(document, 0, NULL) : NULL, *none = json_object();
    if (json_object_size(notices) == 0)
        return;
    outbox_post_undelivered(&state.outbox, notices);
    store_notices(none);
}

void publish_deliver_rest(void) {
    Outbox *outbox = &state.outbox;
    for (double end_s = clock_now_s() + LAST_DELIVERY_S; outbox_tend(outbox) && clock_now_s() < end_s;)
        clock_sleep(0.01);
    if (!outbox_tend(outbox) || !archive_store() || background_drain(LAST_DELIVERY_S) > 0)
        return;
    json_auto_t *undelivered = outbox_take_undelivered(outbox);
    if (store_notices(undelivered) < 0)
        outbox_post_undelivered(outbox, undelivered);
}

void publish_finish(void) {
    if (!state.is_sending)
        journal_send(state.journal);
    outbox_finish(&state.outbox);
    json_decref(state.feed);
    json_decref(state.journal);
    json_decref(state.told);
}

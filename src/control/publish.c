#include "control/publish.h"

#include <math.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/log.h"
#include "control/archive.h"
#include "notify/journal.h"
#include "notify/notice.h"

#define MAX_IN_FEED 256
#define MAX_FOR_JOURNAL 4096
#define LAST_DELIVERY_S 3.0

typedef struct Published {
    uint64_t last_event;
    json_t *told; /* what has been said of each of its alerts */
} Published;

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
                                job ? (json_int_t)job->record->owner_uid : -1, "type", type, "data", data),
                      MAX_IN_FEED);
}

static Published *state_of(Job *job) {
    return job->published = job->published ?: must(calloc(1, sizeof(Published)));
}

static void publish_event(const Job *job, const Event *event) {
    const Record *record = job->record;
    if (event->kind < (EventKind)COUNT_OF(state.actions) && !event->dry_run)
        state.actions[event->kind]++;
    if (state.journal)
        json_push_bounded(state.journal, journal_entry_of_event(record, event), MAX_FOR_JOURNAL);
    else
        log_line("%s: %s %s", record->id, record->name, event->message);
    json_auto_t *data = json_pack("{s:s, s:o}", "job_id", record->id, "job_name", json_text(record->name));
    add_to_feed(job, "event", fields_write(&event_schema, event, DETAIL_FULL, data));
}

static json_t *collect_of_job(Job *job) {
    json_t *notices = json_array();
    Published *published = state_of(job);
    if (job->record->alerts.count > 0)
        notices_collect(notices, published->told = published->told ?: json_object(), &job->record->alerts,
                        job->record->user);
    return notices;
}

static json_t *collect_of_machine(const Registry *registry) {
    json_t *notices = json_array();
    state.alert_changes = registry->alert_changes;
    notices_collect(notices, state.told, &registry->alerts, NULL);
    return notices;
}

/* Takes over `notices`. */
static void publish_notices(const Job *job, json_t *notices) {
    size_t index;
    json_t *notice;
    json_array_foreach (notices, index, notice) {
        add_to_feed(job, "alert", notice);
        outbox_post(&state.outbox, notice);
        if (!job && state.journal)
            json_push_bounded(state.journal, journal_entry_of_notice(notice), MAX_FOR_JOURNAL);
        else if (!job)
            log_line("%s", json_get_text(notice, "text"));
    }
    json_decref(notices);
}

void publish_job(Job *job) {
    Published *published = state_of(job);
    FOR_EACH_ITEM (Event, event, &job->record->events) {
        if (event->number > published->last_event) {
            published->last_event = event->number;
            publish_event(job, event);
        }
    }
    publish_notices(job, collect_of_job(job));
}

void publish_skip_job(Job *job) {
    const Event *last = list_last(&job->record->events);
    state_of(job)->last_event = last ? last->number : 0;
    json_decref(collect_of_job(job));
}

void publish_skip_machine(const Registry *registry) {
    json_decref(collect_of_machine(registry));
}

void publish_release(Job *job) {
    if (job->published)
        json_decref(job->published->told);
    free(job->published);
    job->published = NULL;
}

double publish_tend(const Registry *registry) {
    if (state.alert_changes != registry->alert_changes)
        publish_notices(NULL, collect_of_machine(registry));
    flush_journal();
    return outbox_tend(&state.outbox) ? clock_now_s() + OUTBOX_POLL_S : INFINITY;
}

static int store_notices(const json_t *notices) {
    AUTO_FREE char *document = must(json_dumps(notices, JSON_COMPACT | JSON_DIGITS));
    Error ignored;
    return store_write(archive_store(), &(Change){STORE_NOTICES, document, NULL, false}, 1, NULL, &ignored);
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
    if (!outbox_tend(outbox) || !archive_is_on_disk() || background_drain(LAST_DELIVERY_S) > 0)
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
    state = (typeof(state)){0};
}

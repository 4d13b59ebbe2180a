#include "control/publish.h"

#include <math.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/log.h"
#include "guard/alerts.h"
#include "notify/journal.h"
#include "notify/notice.h"

#define MAX_IN_FEED 256
#define MAX_FOR_JOURNAL 4096
#define LAST_DELIVERY_S 3.0

typedef struct Mailing {
    News *news;
    json_t *entries;
} Mailing;

void news_start(Guard *guard) {
    /* Ids go on rising across a restart, so that a stream can be taken up where it broke. */
    guard->news = (News){.feed = json_array(),
                         .last_id = (json_int_t)(clock_unix_s() * 1000),
                         .told = json_object(),
                         .journal = journal_is_ours() ? json_array() : NULL,
                         .due_s = INFINITY};
}

static void send_entries(void *context) {
    journal_send(((Mailing *)context)->entries);
}

static void finish_mailing(void *context) {
    AUTO_FREE Mailing *mailing = context;
    mailing->news->is_sending = false;
    json_decref(mailing->entries);
}

static void flush_journal(News *news) {
    if (news->is_sending || json_array_size(news->journal) == 0)
        return;
    Mailing *mailing = must(malloc(sizeof *mailing));
    *mailing = (Mailing){news, news->journal};
    news->journal = json_array();
    news->is_sending = true;
    if (background_run(send_entries, finish_mailing, mailing) < 0)
        finish_mailing(mailing);
}

static void add_to_feed(News *news, const Job *job, const char *type, json_t *data) {
    json_push_bounded(news->feed,
                      json_pack("{s:I, s:I, s:s, s:O}", "id", ++news->last_id, "owner",
                                job ? (json_int_t)job->owner : -1, "type", type, "data", data),
                      MAX_IN_FEED);
}

static void publish_events(News *news, Job *job) {
    size_t index;
    json_t *event;
    json_array_foreach (json_object_get(job->facts, "events"), index, event) {
        if (json_get_number(event, "number") <= job->published_event)
            continue;
        job->published_event = json_get_number(event, "number");
        for (Action action = ACTION_CHECKPOINT; action <= ACTION_KILL; action++)
            news->actions[action] +=
                json_text_is(event, "kind", action_name(action)) && !json_get_flag(event, "dry_run");
        if (news->journal)
            json_push_bounded(news->journal, journal_entry(job->facts, event), MAX_FOR_JOURNAL);
        else
            log_line("%s: %s %s", job->id, job_name(job), json_get_text(event, "message"));
        json_auto_t *data = json_pack("{s:s, s:s}", "job_id", job->id, "job_name", job_name(job));
        json_object_update(data, event);
        add_to_feed(news, job, "event", data);
    }
}

static json_t *collect(Guard *guard, Job *job) {
    json_t *notices = json_array(), *alerts = job ? json_object_get(job->facts, "alerts") : guard->registry.alerts;
    if (job && !job->told && json_array_size(alerts) > 0)
        job->told = json_object();
    if (json_array_size(alerts) > 0)
        notices_collect(notices, job ? job->told : guard->news.told, alerts,
                        job ? json_get_text(job->facts, "user") : NULL);
    return notices;
}

static void publish_alerts(Guard *guard, Job *job) {
    News *news = &guard->news;
    json_auto_t *notices = collect(guard, job);
    size_t index;
    json_t *notice;
    json_array_foreach (notices, index, notice) {
        add_to_feed(news, job, "alert", notice);
        outbox_post(&news->outbox, notice);
        if (!job && news->journal)
            json_push_bounded(news->journal, journal_entry(NULL, notice), MAX_FOR_JOURNAL);
        else if (!job)
            log_line("%s", json_get_text(notice, "text"));
    }
}

void news_skip(Guard *guard, Job *job) {
    json_decref(collect(guard, job));
    const json_t *events = job ? json_object_get(job->facts, "events") : NULL;
    if (json_array_size(events) > 0)
        job->published_event = json_get_number(json_array_get(events, json_array_size(events) - 1), "number");
}

void news_publish(Guard *guard) {
    News *news = &guard->news;
    FOR_EACH_JOB (job, &guard->registry) {
        if (job->published_revision == job->revision)
            continue;
        job->published_revision = job->revision;
        publish_events(news, job);
        publish_alerts(guard, job);
    }
    if (news->alert_changes != alert_changes)
        publish_alerts(guard, NULL);
    news->alert_changes = alert_changes;
    flush_journal(news);
    news->due_s = outbox_tend(&news->outbox) ? clock_now_s() + OUTBOX_POLL_S : INFINITY;
}

static int store_notices(const Guard *guard, const json_t *notices) {
    AUTO_FREE char *document = must(json_dumps(notices, JSON_COMPACT | JSON_DIGITS));
    Error ignored;
    return store_write(guard->archive.store, &(Record){STORE_NOTICES, document, NULL}, 1, &ignored);
}

void news_send_stored(Guard *guard) {
    AUTO_FREE char *document = store_read_other(guard->archive.store, STORE_NOTICES);
    json_auto_t *notices = document ? json_loads(document, 0, NULL) : NULL, *none = json_object();
    if (json_object_size(notices) == 0)
        return;
    outbox_post_undelivered(&guard->news.outbox, notices);
    store_notices(guard, none);
}

void news_deliver_rest(Guard *guard) {
    Outbox *outbox = &guard->news.outbox;
    for (double end_s = clock_now_s() + LAST_DELIVERY_S; outbox_tend(outbox) && clock_now_s() < end_s;)
        clock_sleep(0.01);
    if (!outbox_tend(outbox) || !guard->archive.store || background_drain(LAST_DELIVERY_S) > 0)
        return;
    json_auto_t *undelivered = outbox_take_undelivered(outbox);
    if (store_notices(guard, undelivered) < 0)
        outbox_post_undelivered(outbox, undelivered);
}

void news_finish(Guard *guard) {
    News *news = &guard->news;
    if (!news->is_sending)
        journal_send(news->journal);
    outbox_finish(&news->outbox);
    json_decref(news->feed);
    json_decref(news->journal);
    json_decref(news->told);
}

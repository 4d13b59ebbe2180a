#include "control/pages.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "control/history.h"
#include "guard/figures.h"

#define USUAL_LIMIT 500
#define MAX_LIMIT 1000

/* A cursor is a time and an id, so it stays good when jobs come and go, and across a restart. */
typedef struct Item {
    long long ms;
    const char *id;
    const Job *job;       /* NULL unless it is in memory */
    const Record *record; /* NULL for the machine's own alerts */
    const Alert *alert;   /* NULL in a list of jobs */
} Item;

typedef struct Items {
    const Query *query;
    Item *all;
    size_t count, capacity;
} Items;

static int by_age(const void *left, const void *right) {
    const Item *a = left, *b = right;
    return a->ms != b->ms ? (a->ms > b->ms) - (a->ms < b->ms) : strcmp(a->id, b->id);
}

static void add_item(Items *items, Item item, double began_unix_s, double ended_unix_s) {
    const Query *query = items->query;
    item.ms = llround(1000 * fmax(began_unix_s, 0));
    if (ended_unix_s < query->since_unix_s || by_age(&item, &(Item){.ms = query->after_ms, .id = query->text}) <= 0)
        return;
    if (items->count == items->capacity) {
        items->capacity = 2 * items->capacity + USUAL_LIMIT;
        items->all = must(reallocarray(items->all, items->capacity, sizeof(Item)));
    }
    items->all[items->count++] = item;
}

static void add_alerts(Items *items, const Record *record, const List *alerts) {
    FOR_EACH_ITEM (Alert, alert, alerts)
        add_item(items, (Item){.id = alert->id, .record = record, .alert = alert}, alert->raised_unix_s,
                 alert->closed_unix_s);
}

static void add_job(Items *items, const Job *job, const Record *record) {
    if (items->query->kind == QUERY_ALERTS)
        add_alerts(items, record, &record->alerts);
    else
        add_item(items, (Item){.id = record->id, .job = job, .record = record}, record->started_unix_s,
                 record->finished_unix_s);
}

json_t *pages_view_alert(const Caller *caller, const Record *record, const Alert *alert) {
    bool is_own = record ? access_owns(caller, record->owner_uid) : caller->known;
    return fields_to_json(&alert_schema, alert, is_own ? DETAIL_FULL : DETAIL_PUBLIC);
}

static json_t *view_item(const Caller *caller, const Item *item) {
    if (item->alert)
        return pages_view_alert(caller, item->record, item->alert);
    Detail detail = access_detail(caller, item->record->owner_uid, DETAIL_BRIEF);
    return item->job ? figures_write_job(item->job, detail) : record_to_api(item->record, detail);
}

int pages_query(const Guard *guard, const Request *request, QueryKind kind, Query *ret, Error *error) {
    const char *limit_text = json_get_text(request->query, "limit"), *cursor = json_get_text(request->query, "cursor");
    int64_t limit = USUAL_LIMIT;
    if (*limit_text && integer_parse(limit_text, 1, MAX_LIMIT, &limit, error) < 0)
        return error_set(error, -EINVAL, "limit: %s", error->text);
    char *id, *rest;
    /* One more than the page, to tell whether there is a next. */
    *ret =
        (Query){kind, access_query_owner(guard, &request->caller), .after_ms = strtoll(cursor, &id, 10),
                .since_unix_s = strtod(json_get_text(request->query, "since_unix_s"), &rest), .limit = (int)limit + 1};
    if (*cursor && *id != '.')
        return error_set(error, -EINVAL, "cursor: it must be the `next` of an earlier page");
    if (*rest || !isfinite(ret->since_unix_s))
        return error_set(error, -EINVAL, "since_unix_s: it must be a number of seconds since 1970");
    snprintf(ret->text, sizeof ret->text, "%s", *cursor ? id + 1 : "");
    return 0;
}

json_t *pages_make(const Guard *guard, const Request *request, const Query *query) {
    const Caller *caller = &request->caller;
    Items items = {.query = query};
    if (query->kind == QUERY_ALERTS)
        add_alerts(&items, NULL, &guard->registry.alerts);
    FOR_EACH_JOB (job, &guard->registry)
        if (access_sees(guard, caller, job->record->owner_uid))
            add_job(&items, job, job->record);
    FOR_EACH_ITEM (Record, record, &request->stored.records)
        if (history_is_current(guard, record) && access_sees(guard, caller, record->owner_uid))
            add_job(&items, NULL, record);

    AUTO_FREE Item *all = items.all;
    json_t *views = json_array(), *next = json_null();
    if (all)
        qsort(all, items.count, sizeof(Item), by_age);
    for (size_t i = 0; all && i < items.count && i + 1 < (size_t)query->limit; i++) {
        json_array_append_new(views, view_item(caller, &all[i]));
        if (i + 2 == (size_t)query->limit && i + 1 < items.count)
            next = json_sprintf("%lld.%s", all[i].ms, all[i].id);
    }
    json_t *page = json_pack("{s:o, s:o}", "items", views, "next", next);
    if (request->stored.failure.text[0])
        json_object_set_new(page, "history_unreadable", json_text(request->stored.failure.text));
    return page;
}

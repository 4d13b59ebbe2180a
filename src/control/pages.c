#include "control/pages.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "guard/views.h"

#define USUAL_LIMIT 500
#define MAX_LIMIT 1000

/* A cursor is a time and an id, so it stays good when jobs come and go, and across a restart. */
typedef struct Item {
    long long ms;
    const char *id;
    const Job *job;
    json_t *alert; /* NULL in a list of jobs */
} Item;

typedef struct Items {
    Item *all;
    size_t count, capacity;
} Items;

static void add_item(Items *items, const Job *job, json_t *alert) {
    if (items->count == items->capacity) {
        items->capacity = 2 * items->capacity + 64;
        items->all = must(reallocarray(items->all, items->capacity, sizeof(Item)));
    }
    double unix_s = alert ? json_get_number(alert, "raised_unix_s") : json_get_number(job->facts, "started_unix_s");
    items->all[items->count++] =
        (Item){llround(1000 * fmax(unix_s, 0)), alert ? json_get_text(alert, "id") : job->id, job, alert};
}

static int by_age(const void *left, const void *right) {
    const Item *a = left, *b = right;
    return a->ms != b->ms ? (a->ms > b->ms) - (a->ms < b->ms) : strcmp(a->id, b->id);
}

static bool is_listed(const Guard *guard, const Caller *caller, const Job *job) {
    return access_owns(caller, job->owner) || access_gives_summary(guard, caller);
}

json_t *pages_view_alert(const Guard *guard, const Caller *caller, const Job *job, json_t *alert) {
    if (job && !is_listed(guard, caller, job))
        return NULL;
    return (job ? access_owns(caller, job->owner) : caller->known) ? json_incref(alert) : view_alert_public(alert);
}

static int cut_page(const Guard *guard, const Request *request, Items *items, json_t **ret, Error *error) {
    AUTO_FREE Item *all = items->all;
    const char *limit_text = json_get_text(request->query, "limit"), *cursor = json_get_text(request->query, "cursor");
    int64_t limit = USUAL_LIMIT;
    if (*limit_text && integer_parse(limit_text, 1, MAX_LIMIT, &limit, error) < 0)
        return error_set(error, -EINVAL, "limit: %s", error->text);
    char *id;
    Item last = {.ms = strtoll(cursor, &id, 10), .id = ""};
    if (*cursor && *id != '.')
        return error_set(error, -EINVAL, "cursor: it must be the `next` of an earlier page");
    last.id = *cursor ? id + 1 : "";

    if (all)
        qsort(all, items->count, sizeof(Item), by_age);
    json_t *page = json_array();
    size_t i = 0;
    for (; all && i < items->count && (int64_t)json_array_size(page) < limit; i++) {
        if (by_age(&all[i], &last) <= 0)
            continue;
        last = all[i];
        json_array_append_new(page, last.alert ? pages_view_alert(guard, &request->caller, last.job, last.alert)
                                    : access_owns(&request->caller, last.job->owner) ? view_job_brief(last.job)
                                                                                     : view_job_public(last.job));
    }
    *ret = json_pack("{s:o, s:o}", "items", page, "next",
                     i < items->count ? json_sprintf("%lld.%s", last.ms, last.id) : json_null());
    return 0;
}

int pages_of_jobs(const Guard *guard, const Request *request, json_t **ret, Error *error) {
    Items items = {0};
    FOR_EACH_JOB (job, &guard->registry)
        if (is_listed(guard, &request->caller, job))
            add_item(&items, job, NULL);
    return cut_page(guard, request, &items, ret, error);
}

int pages_of_alerts(const Guard *guard, const Request *request, json_t **ret, Error *error) {
    Items items = {0};
    size_t index;
    json_t *alert;
    json_array_foreach (guard->registry.alerts, index, alert)
        add_item(&items, NULL, alert);
    FOR_EACH_JOB (job, &guard->registry)
        json_array_foreach (is_listed(guard, &request->caller, job) ? json_object_get(job->facts, "alerts") : NULL,
                            index, alert)
            add_item(&items, job, alert);
    return cut_page(guard, request, &items, ret, error);
}

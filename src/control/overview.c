#include "control/overview.h"

#include <math.h>
#include <string.h>

#include "control/machine.h"
#include "control/pages.h"
#include "guard/figures.h"
#include "guard/users.h"

#define MAX_FINISHED 200

static void add_live_figures(json_t *row, const Job *job) {
    const Monitor *monitor = job->live->monitor;
    const Resource *memory = job_memory(job), *urgent = monitor_most_urgent(monitor);
    const Assessment *assessment = &urgent->detector.assessment;
    json_t *gpus = json_object();
    for (size_t i = 0; i < monitor->gpu_count; i++)
        json_object_set_new(gpus, monitor->gpus[i]->device.text, json_whole(monitor->gpus[i]->used));
    json_object_update_new(
        row, json_pack("{s:s, s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "verdict",
                       verdict_name(assessment->verdict), "resource", resource_kind_name(urgent->kind), "device",
                       urgent->device.text[0] ? urgent->device.text : NULL, "rate_per_s",
                       json_figure(assessment->forecast.rate_per_s), "per_step",
                       json_figure(assessment->forecast.per_step), "eta_s", json_figure(assessment->forecast.eta_s),
                       "mem_bytes", json_whole(memory->used), "peak_bytes", json_whole(memory->peak), "limit_bytes",
                       json_whole(memory->limit), "gpus", gpus, "spark", figures_spark(job)));
    json_object_set_new(row, "at_limit", json_boolean(monitor_over_limit(monitor)));
    json_object_set_new(row, "dry_run", json_boolean(job->options.dry_run));
}

static json_t *location_of(const Record *record) {
    const List *locations = record->outcome && record->outcome->locations.count > 0 ? &record->outcome->locations
                            : record->cause                                         ? &record->cause->locations
                                                                                    : NULL;
    const Location *place = locations && locations->count > 0 ? locations->items[0] : NULL;
    return place && place->file ? json_sprintf("%s:%d", basename(place->file), place->line) : json_null();
}

/* `job` is NULL for a record from the store. */
static json_t *row_of(const Caller *caller, const Record *record, const Job *job) {
    const Figures *last = &record->figures;
    bool is_mine = access_owns(caller, record->owner_uid);
    json_t *row =
        json_pack("{s:s, s:s?, s:o, s:s, s:o, s:o, s:s?, s:o, s:o, s:b, s:o, s:o}", "id", record->id, "parent_id",
                  record->parent_id[0] ? record->parent_id : NULL, "name", json_text(record->name), "state",
                  job_state_name(record->state), "started_unix_s", json_figure(record->started_unix_s),
                  "finished_unix_s", json_figure(record->finished_unix_s), "ended_by", ended_by_name(record->ended_by),
                  "exit_code", json_whole(record->exit_code), "user",
                  record->user ? json_text(record->user) : json_sprintf("%u", record->owner_uid), "mine", is_mine,
                  "labels", json_incref(is_mine ? record->labels : NULL) ?: json_object(), "location",
                  is_mine ? location_of(record) : json_null());
    json_object_set_new(row, "outcome", fields_to_json(&outcome_schema, record->outcome, DETAIL_PUBLIC));
    json_object_set_new(row, "owner_uid", json_integer(record->owner_uid));
    if (job && job->live)
        add_live_figures(row, job);
    else
        json_object_update_new(
            row, json_pack("{s:s?, s:o, s:o, s:o, s:s, s:n, s:n, s:n, s:n, s:{}, s:o}", "verdict",
                           (int)last->verdict == ENUM_NONE ? NULL : verdict_name(last->verdict), "mem_bytes",
                           json_whole(last->mem_bytes), "peak_bytes", json_whole(last->peak_bytes), "limit_bytes",
                           json_whole(last->limit_bytes), "resource", "memory", "device", "rate_per_s", "per_step",
                           "eta_s", "gpus", "spark", json_incref(last->spark) ?: json_array()));
    return row;
}

Query overview_query(const Guard *guard, const Caller *caller) {
    return (Query){QUERY_LATEST, access_query_owner(guard, caller), caller->known ? (int64_t)caller->uid : -1,
                   .limit = MAX_FINISHED};
}

json_t *overview_stored_part(const Caller *caller, const StoredJobs *stored) {
    json_t *rows = json_array();
    FOR_EACH_ITEM (Record, record, &stored->records)
        json_array_append_new(rows, row_of(caller, record, NULL));
    return json_pack("{s:o, s:o, s:o}", "rows", rows, "omitted",
                     json_whole(fmax((double)stored->count - (double)stored->records.count, 0)), "failure",
                     json_text(stored->failure.text));
}

/* Running jobs first, the latest start first. Then the finished, the latest end first. */
static int by_recency(const void *left, const void *right) {
    const json_t *a = *(void *const *)left, *b = *(void *const *)right;
    double a_s = fmin(json_get_number(a, "finished_unix_s"), INFINITY),
           b_s = fmin(json_get_number(b, "finished_unix_s"), INFINITY);
    if (a_s == b_s) {
        a_s = json_get_number(a, "started_unix_s");
        b_s = json_get_number(b, "started_unix_s");
    }
    return (a_s < b_s) - (a_s > b_s);
}

static void add_open_alerts(json_t *list, const Caller *caller, const Record *record, const List *alerts) {
    FOR_EACH_ITEM (Alert, alert, alerts)
        if (alert->state == ALERT_OPEN)
            json_array_append_new(list, pages_view_alert(caller, record, alert));
}

static json_t *view_caller(Guard *guard, const Caller *caller) {
    if (!caller->known)
        return json_null();
    Account *account = registry_account(&guard->registry, caller->uid);
    users_look_up(guard, account);
    return json_pack("{s:I, s:s?}", "uid", (json_int_t)caller->uid, "user", account->name[0] ? account->name : NULL);
}

json_t *overview_make(Guard *guard, const Caller *caller, const json_t *stored_part) {
    CLEANUP(list_finish) List rows = {0};
    json_t *jobs = json_array(), *alerts = json_array(), *machine = machine_view(guard, caller), *row;
    size_t live_count = 0, index;
    add_open_alerts(alerts, caller, NULL, &guard->registry.alerts);
    FOR_EACH_JOB (job, &guard->registry) {
        if (!access_sees(guard, caller, job->record->owner_uid))
            continue;
        live_count += job->live != NULL;
        list_append(&rows, row_of(caller, job->record, job));
        add_open_alerts(alerts, caller, job->record, &job->record->alerts);
    }
    json_array_foreach (json_object_get(stored_part, "rows"), index, row)
        if (!registry_find_id(&guard->registry, json_get_text(row, "id")))
            list_append(&rows, json_incref(row));
    if (rows.count > 0)
        qsort(rows.items, rows.count, sizeof *rows.items, by_recency);
    for (size_t i = 0, own_count = 0; i < rows.count; i++) {
        bool is_own = i >= live_count && caller->known && json_get_number(rows.items[i], "owner_uid") == caller->uid;
        own_count += is_own;
        if (i < live_count + MAX_FINISHED || (is_own && own_count <= MAX_FINISHED))
            json_array_append(jobs, rows.items[i]);
        json_decref(rows.items[i]);
    }
    if (*json_get_text(stored_part, "failure"))
        json_object_set_new(machine, "history_unavailable",
                            json_sprintf("finished jobs cannot be read: %s", json_get_text(stored_part, "failure")));
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:o}", "machine", machine, "caller", view_caller(guard, caller), "jobs", jobs, "alerts",
        alerts, "finished_omitted",
        json_whole(json_get_number(stored_part, "omitted") + (double)(rows.count - json_array_size(jobs))));
}

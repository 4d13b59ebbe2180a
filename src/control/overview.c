#include "control/overview.h"

#include <math.h>
#include <string.h>

#include "control/machine.h"
#include "control/pages.h"
#include "guard/users.h"
#include "guard/views.h"

#define MAX_FINISHED 200

static void copy_keys(json_t *row, const json_t *facts, const char *const *keys, size_t count) {
    for (size_t i = 0; i < count; i++)
        json_object_set_nocheck(row, keys[i], json_object_get(facts, keys[i]) ?: json_null());
}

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
                       json_whole(memory->limit), "gpus", gpus, "spark", view_spark(job)));
}

static json_t *row_of(const Job *job, bool is_mine) {
    static const char *const always[] = {"id",       "parent_id", "name", "state", "started_unix_s", "finished_unix_s",
                                         "ended_by", "exit_code"};
    static const char *const last[] = {"verdict", "mem_bytes", "peak_bytes", "limit_bytes"};
    const json_t *place = json_array_get(json_object_get(json_object_get(job->facts, "cause"), "locations"), 0);
    const char *file = json_get_text(place, "file"), *user = json_get_text(job->facts, "user");
    json_t *row = json_pack(
        "{s:o, s:b, s:o, s:o}", "user", *user ? json_string(user) : json_sprintf("%u", job->owner), "mine", is_mine,
        "labels", json_incref(is_mine ? json_object_get(job->facts, "labels") : NULL) ?: json_object(), "location",
        is_mine && place ? json_sprintf("%s:%.0f", strrchr(file, '/') ? strrchr(file, '/') + 1 : file,
                                        json_get_number(place, "line"))
                         : json_null());
    copy_keys(row, job->facts, always, COUNT_OF(always));
    if (job->live) {
        add_live_figures(row, job);
        return row;
    }
    copy_keys(row, job->facts, last, COUNT_OF(last));
    json_object_update_new(row, json_pack("{s:s, s:n, s:n, s:n, s:n, s:{}, s:o}", "resource", "memory", "device",
                                          "rate_per_s", "per_step", "eta_s", "gpus", "spark",
                                          json_incref(json_object_get(job->facts, "spark")) ?: json_array()));
    return row;
}

static void add_open_alerts(json_t *list, const Guard *guard, const Caller *caller, const Job *job) {
    size_t index;
    json_t *alert;
    json_array_foreach (job ? json_object_get(job->facts, "alerts") : guard->registry.alerts, index, alert)
        if (json_text_is(alert, "state", "open"))
            json_array_append_new(list, pages_view_alert(guard, caller, job, alert));
}

json_t *overview_make(Guard *guard, const Caller *caller) {
    json_t *jobs = json_array(), *alerts = json_array();
    size_t finished = 0;
    add_open_alerts(alerts, guard, caller, NULL);
    FOR_EACH_JOB (job, &guard->registry) {
        bool is_mine = access_owns(caller, job->owner);
        if ((!is_mine && !access_gives_summary(guard, caller)) || (!job->live && ++finished > MAX_FINISHED))
            continue;
        json_array_append_new(jobs, row_of(job, is_mine));
        if (job->live)
            add_open_alerts(alerts, guard, caller, job);
    }
    Account *account = caller->known ? registry_account(&guard->registry, caller->uid) : NULL;
    if (account)
        users_look_up(guard, account);
    return json_pack("{s:o, s:o, s:o, s:o, s:I}", "machine", machine_view(guard, caller), "caller",
                     account ? json_pack("{s:I, s:s?}", "uid", (json_int_t)caller->uid, "user",
                                         account->name[0] ? account->name : NULL)
                             : json_null(),
                     "jobs", jobs, "alerts", alerts, "finished_omitted",
                     (json_int_t)(finished > MAX_FINISHED ? finished - MAX_FINISHED : 0));
}

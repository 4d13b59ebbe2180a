#include "control/metrics.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "base/clock.h"
#include "config.h"
#include "control/archive.h"
#include "control/history.h"
#include "control/publish.h"
#include "guard/gpus.h"

/* Far longer than a scrape's interval and Alertmanager's group_wait together. */
#define ENDED_SHOWN_S 900.0
#define MAX_ENDED_SHOWN 1000

typedef struct Page {
    FILE *out;
    const Job **jobs; /* ends with NULL */
    const char *name;
} Page;

static void begin(Page *page, const char *name, const char *type, const char *help) {
    page->name = name;
    fprintf(page->out, "# HELP leakbrake_%s %s\n# TYPE leakbrake_%s %s\n", name, help, name, type);
}

/* `labels` are names and values in turn, ended by NULL. What is not known has no series. */
static void put(const Page *page, double value, const char *const *labels) {
    if (!isfinite(value))
        return;
    fprintf(page->out, "leakbrake_%s", page->name);
    for (const char *const *label = labels; *label; label += 2) {
        fprintf(page->out, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        Text text = text_printable(label[1]);
        for (const char *at = text.text; *at; at++) {
            if (*at == '"' || *at == '\\')
                fputc_unlocked('\\', page->out);
            fputc_unlocked(*at, page->out);
        }
        fputc_unlocked('"', page->out);
    }
    fprintf(page->out, "%s %.15g\n", *labels ? "}" : "", value);
}

#define PUT(page, value, ...) put(page, value, (const char *const[]){__VA_ARGS__, NULL})

static void put_single(Page *page, const char *name, const char *help, double value) {
    begin(page, name, "gauge", help);
    PUT(page, value, NULL);
}

static void put_machine(Page *page, Guard *guard) {
    Pool *pool = guard->registry.pools;
    if (pool->users == 0)
        registry_refresh_pool(&guard->registry, pool);
    begin(page, "build_info", "gauge", "The daemon's version.");
    PUT(page, 1, "version", PACKAGE_VERSION);
    put_single(page, "memory_total_bytes", "The machine's memory.", pool->supply.total);
    put_single(page, "memory_available_bytes", "What the machine can still give.", pool->supply.available);
    put_single(page, "memory_reserve_bytes", "The available memory at which the machine guard acts.", pool->reserve);
    put_single(page, "at_reserve", "1 while memory is short and no registered job is to blame.", pool->alert != NULL);
    put_single(page, "history_saved", "0 while jobs cannot be saved.", !archive_trouble()[0]);
    put_single(page, "config_last_reload_successful", "0 if the last reload was refused.",
               !guard->config->reload_error.text[0]);
    size_t failures = 0;
    for (size_t i = 0; i < publish_outbox()->count; i++)
        failures += publish_outbox()->routes[i].failures;
    begin(page, "notice_failures_total", "counter", "Notices that did not reach one of the administrator's receivers.");
    PUT(page, (double)failures, NULL);
    begin(page, "actions_total", "counter", "Actions carried out on jobs since the daemon started.");
    for (Action action = ACTION_CHECKPOINT; action <= ACTION_KILL; action++)
        PUT(page, (double)publish_action_count(action), "action", action_name(action));
    begin(page, "jobs", "gauge", "Jobs in each state.");
    for (JobState state = JOB_RUNNING; state < JOB_FINISHED; state++) {
        size_t count = 0;
        FOR_EACH_LIVE_JOB (job, &guard->registry)
            count += job->record->state == state;
        PUT(page, (double)count, "state", job_state_name(state));
    }
}

static void put_gpus(Page *page) {
    static const struct {
        const char *name, *help;
        size_t field;
    } figures[] = {{"gpu_memory_total_bytes", "A GPU's memory.", offsetof(Gpu, total)},
                   {"gpu_memory_free_bytes", "What is free of it.", offsetof(Gpu, free)},
                   {"gpu_utilisation_ratio", "The share of the time that it is busy.", offsetof(Gpu, utilisation)}};
    const Survey *survey = gpu_helper_fresh(gpus_helper(), clock_now_s());
    gpus_want(GPUS_FOR_SCRAPES_S);
    for (size_t i = 0; survey && survey->gpu_count > 0 && i < COUNT_OF(figures); i++) {
        begin(page, figures[i].name, "gauge", figures[i].help);
        for (const Gpu *gpu = survey->gpus; gpu < survey->gpus + survey->gpu_count; gpu++)
            PUT(page, *(const double *)((const char *)gpu + figures[i].field), "device", gpu->device.text);
    }
}

static void put_resources(Page *page) {
    static const struct {
        const char *name, *help;
        size_t field;
    } figures[] = {
        {"job_memory_bytes", "What a job holds, of the host or of one GPU.", offsetof(Resource, used)},
        {"job_memory_limit_bytes", "Its limit, if it has one.", offsetof(Resource, limit)},
        {"job_memory_growth_bytes_per_second", "How fast it grows, while it does.",
         offsetof(Resource, detector.assessment.forecast.rate_per_s)},
        {"job_time_left_seconds", "Until its limit or ceiling, while it grows.",
         offsetof(Resource, detector.assessment.forecast.eta_s)},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        begin(page, figures[i].name, "gauge", figures[i].help);
        for (const Job **job = page->jobs; *job; job++)
            FOR_EACH_RESOURCE (resource, (*job)->live->monitor)
                if (resource_is_bytes(resource))
                    PUT(page, *(const double *)((const char *)resource + figures[i].field), "job_id",
                        (*job)->record->id, "resource", resource_kind_name(resource->kind), "device",
                        resource->device.text);
    }
}

static void put_alerts(Page *page) {
    begin(page, "job_alert", "gauge", "For each open alert: 0 for info, 1 for warning, 2 for urgent, 3 for critical.");
    for (const Job **job = page->jobs; *job; job++) {
        const Record *record = (*job)->record;
        double rank = NAN; /* the same for all of its alerts, so that they stay one in Prometheus */
        FOR_EACH_ITEM (Alert, alert, &record->alerts)
            rank = alert->state == ALERT_OPEN ? fmin(rank, alert->rank) : rank;
        FOR_EACH_ITEM (Alert, alert, &record->alerts)
            if (alert->state == ALERT_OPEN && !alert->muted)
                PUT(page, alert->level, "job_id", record->id, "kind", alert_kind_name(alert->kind), "resource",
                    resource_kind_name(alert->resource), "device", alert->device.text, isnan(rank) ? NULL : "rank",
                    path_format("%.0f", rank).text);
    }
}

static const char *run_of(const Record *record) {
    const char *run = json_string_value(json_object_get(record->labels, "run")) ?: record->run;
    return run && *run ? run : record->id;
}

/* `reason` may be NULL. */
static void put_identity(const Page *page, const Record *record, const char *reason) {
    static const char *const of_pod[] = {"namespace", "pod", "container"};
    const char *labels[17] = {"job_id", record->id,         "job_name", record->name,
                              "user",   record->user ?: "", "run",      run_of(record)};
    size_t count = 8;
    for (size_t i = 0; i < COUNT_OF(of_pod) && *json_get_text(record->labels, "pod"); i++) {
        labels[count++] = of_pod[i];
        labels[count++] = json_get_text(record->labels, of_pod[i]);
    }
    labels[count++] = reason ? "reason" : NULL;
    labels[count] = reason;
    put(page, 1, labels);
}

static void put_jobs(Page *page) {
    begin(page, "job_info", "gauge", "A running job. The parts of one distributed run have the same run.");
    for (const Job **job = page->jobs; *job; job++)
        put_identity(page, (*job)->record, NULL);
    begin(page, "job_paused", "gauge", "1 while it is paused.");
    for (const Job **job = page->jobs; *job; job++)
        PUT(page, (*job)->record->state == JOB_PAUSED, "job_id", (*job)->record->id);
    begin(page, "job_steps_total", "counter", "Its training steps, if they are known.");
    for (const Job **job = page->jobs; *job; job++)
        PUT(page, (*job)->live->row.step > 0 ? (*job)->live->row.step : NAN, "job_id", (*job)->record->id);
    put_resources(page);
    put_alerts(page);
}

Query metrics_query(const Guard *guard, const Caller *caller) {
    return (Query){QUERY_ENDED, access_query_owner(guard, caller), .since_unix_s = clock_unix_s() - ENDED_SHOWN_S,
                   .limit = MAX_ENDED_SHOWN};
}

static void put_if_ended(Page *page, const Record *record) {
    if (record->ended_by != ENDED_BY_ITSELF && record->ended_by != ENDED_BY_REQUEST &&
        !(clock_unix_s() - record->finished_unix_s > ENDED_SHOWN_S))
        put_identity(page, record, ended_by_name(record->ended_by));
}

/* A job's other series go when it does, and a runaway may come and go between two scrapes. */
static void put_ended(Page *page, const Guard *guard, const Caller *caller, const StoredJobs *stored) {
    begin(page, "job_ended", "gauge", "1 for a quarter of an hour after a job was ended by leakbrake or the kernel.");
    FOR_EACH_JOB (job, &guard->registry)
        if (access_sees(guard, caller, job->record->owner_uid))
            put_if_ended(page, job->record);
    FOR_EACH_ITEM (Record, record, &stored->records)
        if (history_is_current(guard, record))
            put_if_ended(page, record);
}

char *metrics_render(Guard *guard, const Caller *caller, const StoredJobs *stored) {
    AUTO_FREE const Job **jobs = must(calloc(guard->registry.live_count + 1, sizeof(const Job *)));
    size_t count = 0, size;
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (access_sees(guard, caller, job->record->owner_uid))
            jobs[count++] = job;
    char *text;
    Page page = {must(open_memstream(&text, &size)), jobs, ""};
    put_machine(&page, guard);
    put_gpus(&page);
    put_jobs(&page);
    put_ended(&page, guard, caller, stored);
    fclose(page.out);
    return must(text);
}

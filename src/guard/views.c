#include "guard/views.h"

#include <math.h>

#include "record/evidence.h"

#define MAX_MEMBERS_SHOWN 32
#define SPARK_POINTS 32

static const char *why_unavailable(const Job *job, const Resource *resource) {
    if (resource->kind == RESOURCE_GPU_ALLOCATED)
        return "the framework no longer reports it";
    return resource->kind == RESOURCE_GPU ? job->live->gpus.unavailable_reason[0] ? job->live->gpus.unavailable_reason
                                                                                  : "the GPU is no longer listed"
                                          : "it cannot be read in /proc";
}

static const char *source_of(const Job *job, const Resource *resource) {
    if (resource->kind != RESOURCE_GPU)
        return resource->kind == RESOURCE_GPU_ALLOCATED ? "framework" : "kernel";
    return job->live->gpus.devices[(resource->index - RESOURCE_FIXED) / 2].is_frameworks_word ? "framework" : "driver";
}

static json_t *view_resource(const Job *job, const Resource *resource) {
    const Assessment *assessment = &resource->detector.assessment;
    const Forecast *forecast = &assessment->forecast;
    const Trend *trend = assessment->trend.blocks ? &assessment->trend : NULL;
    json_t *view =
        json_pack("{s:s, s:s?, s:s, s:s, s:s, s:s?}", "kind", resource_kind_name(resource->kind), "device",
                  resource->device.text[0] ? resource->device.text : NULL, "source", source_of(job, resource), "unit",
                  resource_is_bytes(resource) ? "bytes" : "count", "verdict", verdict_name(assessment->verdict),
                  "shape", trend ? evidence_shape_name(trend->shape) : NULL);
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"used", json_whole(resource->used)},
        {"peak", json_whole(resource->peak)},
        {"limit", json_whole(resource->limit)},
        {"ceiling", json_whole(resource->ceiling)},
        {"rate_per_s", json_figure(forecast->rate_per_s)},
        {"per_step", json_figure(forecast->per_step)},
        {"eta_s", json_figure(forecast->eta_s)},
        {"eta_low_s", json_figure(forecast->eta_low_s)},
        {"eta_high_s", json_figure(forecast->eta_high_s)},
        {"eta_steps", json_whole(forecast->eta_steps)},
        {"plateau", json_whole(forecast->plateau)},
        {"step_slowdown", json_figure(trend ? trend->slowdown : NAN)},
        {"summary", json_text(evidence_headline(resource).text)},
        {"evidence", json_text(evidence_reasons(resource).text)},
        {"unavailable", isnan(resource->used) ? json_text(why_unavailable(job, resource)) : json_null()},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(view, fields[i].key, fields[i].value);
    return view;
}

static json_t *view_options(const JobOptions *options) {
    const Policy *policy = &options->policy;
    return json_pack("{s:s, s:s, s:f, s:s?, s:b, s:f, s:b, s:b}", "on_leak", response_name(policy->on_leak), "on_limit",
                     response_name(policy->on_limit), "grace_s", policy->grace_s, "checkpoint_signal",
                     options->checkpoint_signal ? signal_phrase(options->checkpoint_signal).text : NULL,
                     "checkpoint_command", options->checkpoint_command, "checkpoint_lead_s", policy->checkpoint_lead_s,
                     "hard_limit", options->hard_limit, "dry_run", options->dry_run);
}

static json_t *view_brakes(const Job *job) {
    const Live *live = job->live;
    bool cgroup = live->brake.cgroup >= 0;
    const char *objection = brake_objection(&live->brake);
    return json_pack("{s:s, s:s?, s:s?, s:s, s:I}", "method", cgroup ? "cgroup" : "signals", "throttle",
                     objection ? NULL
                     : cgroup  ? "freezer"
                               : "signals",
                     "no_throttle_reason", objection, "tracking",
                     json_text_is(job->facts, "mode", "run") || live->tree.cgroup ? "complete" : "best_effort",
                     "inexact_processes", (json_int_t)live->scan.unreadable);
}

static int by_footprint(const void *left, const void *right) {
    double a = footprint_of_member(left), b = footprint_of_member(right);
    return (a < b) - (a > b);
}

static json_t *view_members(const Tree *tree) {
    json_t *list = json_array();
    AUTO_FREE Member *sorted = must(calloc(tree->count + 1, sizeof *sorted));
    for (size_t i = 0; i < tree->count; i++)
        sorted[i] = tree->members[i];
    qsort(sorted, tree->count, sizeof *sorted, by_footprint);
    for (const Member *member = sorted; member < sorted + tree->count && member < sorted + MAX_MEMBERS_SHOWN; member++)
        json_array_append_new(list, json_pack("{s:i, s:o, s:o, s:i, s:o, s:o}", "pid", member->process.pid, "rank",
                                              member->rank >= 0 ? json_integer(member->rank) : json_null(), "gpu_bytes",
                                              member->gpu_bytes > 0 ? json_whole(member->gpu_bytes) : json_null(),
                                              "parent_pid", member->process.stat.parent, "name",
                                              json_text(member->process.stat.name), "mem_bytes",
                                              json_whole(footprint_of_member(member))));
    return list;
}

static void add_ranks(json_t *view, const Job *job, const Resource *urgent) {
    const Ranks *ranks = &job->live->ranks;
    const Rank *leaking = verdict_is_alarm(urgent->detector.assessment.verdict) ? job_leaking_rank(job, urgent) : NULL;
    json_t *list = json_array();
    for (size_t i = 0; i < ranks->count; i++) {
        const Rank *rank = &ranks->all[i];
        if (rank->pid)
            json_array_append_new(list, json_pack("{s:i, s:i, s:o, s:o, s:o}", "rank", rank->number, "pid", rank->pid,
                                                  "mem_bytes", json_whole(rank->bytes[SIDE_HOST]), "gpu_bytes",
                                                  json_whole(rank->bytes[SIDE_GPU] > 0 ? rank->bytes[SIDE_GPU] : NAN),
                                                  "growth_bytes", json_whole(job_rank_growth(job, urgent, rank))));
    }
    json_object_set_new(view, "ranks", list);
    json_object_set_new(view, "leaking_rank", leaking ? json_integer(leaking->number) : json_null());
}

static json_t *view_with_figures(const Job *job) {
    json_t *view = must(json_copy(job->facts));
    const Live *live = job->live;
    if (!live)
        return view;
    const Resource *memory = job_memory(job), *urgent = monitor_most_urgent(live->monitor);
    json_t *resources = json_array(), *of_urgent = NULL;
    FOR_EACH_RESOURCE (resource, live->monitor) {
        if (resource->kind == RESOURCE_GPU_ALLOCATED && isnan(resource->peak))
            continue;
        json_t *shown = view_resource(job, resource);
        json_array_append_new(resources, shown);
        of_urgent = resource == urgent ? shown : of_urgent;
    }
    add_ranks(view, job, urgent);
    double gpu_bytes = job_gpu_bytes(job);
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"processes", json_integer((json_int_t)tree_count_alive(&live->tree))},
        {"mem_bytes", json_whole(fmax(memory->used, live->best_bytes ?: NAN))},
        {"peak_bytes", json_whole(memory->peak)},
        {"limit_bytes", json_whole(memory->limit)},
        {"gpu_bytes", json_whole(gpu_bytes)},
        {"gpu_unavailable", isnan(gpu_bytes) ? json_text(live->gpus.unavailable_reason) : json_null()},
        {"verdict", json_incref(json_object_get(of_urgent, "verdict"))},
        {"eta_s", json_incref(json_object_get(of_urgent, "eta_s"))},
        {"summary", json_incref(json_object_get(of_urgent, "summary"))},
        {"evidence", json_incref(json_object_get(of_urgent, "evidence"))},
        {"probes", json_integer((json_int_t)live->probe_count)},
        {"probe_asked", json_boolean(live->inquiry.probe)},
        {"step", live->row.step > 0 ? json_whole(live->row.step) : json_null()},
        {"elapsed_s", json_figure(live->row.t)},
        {"held_s", json_figure(live->row.held_s)},
        {"resources", resources},
        {"options", view_options(&job->options)},
        {"settings", json_incref(job->settings)},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(view, fields[i].key, fields[i].value);
    return view;
}

json_t *view_job(const Job *job) {
    json_t *view = view_with_figures(job);
    json_object_set_new(view, "revision", json_integer((json_int_t)job->revision));
    if (job->live) {
        json_object_set_new(view, "brakes", view_brakes(job));
        json_object_set_new(view, "members", view_members(&job->live->tree));
    }
    return view;
}

json_t *view_job_brief(const Job *job) {
    static const char *const details[] = {"events", "alerts", "members", "brakes", "revision", "spark"};
    json_t *view = view_with_figures(job);
    for (size_t i = 0; i < COUNT_OF(details); i++)
        json_object_del(view, details[i]);
    return view;
}

static json_t *pick(json_t *whole, const char *const *keys, size_t count) {
    json_t *part = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set(part, keys[i], json_object_get(whole, keys[i]) ?: json_null());
    return part;
}

json_t *view_job_public(const Job *job) {
    static const char *const keys[] = {"id",        "parent_id",  "name",           "state",           "processes",
                                       "mem_bytes", "peak_bytes", "limit_bytes",    "gpu_bytes",       "verdict",
                                       "eta_s",     "resources",  "started_unix_s", "finished_unix_s", "cause",
                                       "owner_uid", "user",       "summary",        "evidence",        "step",
                                       "elapsed_s", "ended_by"};
    json_auto_t *whole = view_with_figures(job);
    json_object_del(whole, "cause");
    return pick(whole, keys, COUNT_OF(keys));
}

json_t *view_alert_public(json_t *alert) {
    static const char *const keys[] = {"id",     "job_id",     "job_name", "kind",  "resource",      "verdict",
                                       "state",  "rate_per_s", "per_step", "eta_s", "raised_unix_s", "closed_unix_s",
                                       "device", "level",      "muted"};
    return pick(alert, keys, COUNT_OF(keys));
}

json_t *view_spark(const Job *job) {
    const PackedRows *packed = &job->live->series.packed;
    const Resource *urgent = monitor_most_urgent(job->live->monitor),
                   *shown = resource_is_bytes(urgent) ? urgent : job_memory(job);
    json_t *heights = json_array();
    size_t count = packed->count < SPARK_POINTS ? packed->count : SPARK_POINTS;
    double first_t = packed_rows_first_t(packed), span_s = packed_rows_last_t(packed) - first_t;
    RowCursor cursor = {.packed = packed};
    for (size_t i = 0; i < count && shown->peak > 0; i++) {
        double t = first_t + span_s * (double)i / fmax((double)count - 1, 1);
        while (!(packed_rows_time(&cursor) >= t) && packed_rows_next(&cursor))
            ;
        Row row = packed_rows_row(&cursor);
        double bytes = shown->kind == RESOURCE_MEMORY ? row.memory
                                                      : *row_gpu_cell(&row, (shown->index - RESOURCE_FIXED) / 2,
                                                                      shown->kind == RESOURCE_GPU_ALLOCATED);
        json_array_append_new(heights, json_whole(fmin(100 * fmax(bytes, 0) / shown->peak, 100)));
    }
    return heights;
}

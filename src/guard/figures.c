#include "guard/figures.h"

#include <math.h>

#include "guard/estimate.h"
#include "guard/gpu_usage.h"
#include "guard/inquiry.h"
#include "guard/scans.h"
#include "record/evidence.h"
#include "series/gate.h"

#define MAX_MEMBERS_SHOWN 32
#define SPARK_POINTS 32
/* Fewer seconds or steps give no rate. */
#define MIN_JUDGED_S 5.0
#define MIN_JUDGED_STEPS 8

static const char *why_unavailable(const Job *job, const Resource *resource) {
    if (resource->kind == RESOURCE_GPU_ALLOCATED)
        return "the framework no longer reports it";
    if (resource->kind != RESOURCE_GPU)
        return "it cannot be read in /proc";
    return *gpu_usage_unavailable_reason(job) ? gpu_usage_unavailable_reason(job) : "the GPU is no longer listed";
}

static FigureSource source_of(const Job *job, const Resource *resource) {
    if (resource->kind != RESOURCE_GPU)
        return resource->kind == RESOURCE_GPU_ALLOCATED ? SOURCE_FRAMEWORK : SOURCE_KERNEL;
    return gpu_usage_is_from_framework(job, (resource->index - RESOURCE_FIXED) / 2) ? SOURCE_FRAMEWORK : SOURCE_DRIVER;
}

static ResourceFigures *take_resource(const Job *job, const Resource *resource) {
    const Assessment *assessment = &resource->detector.assessment;
    const Forecast *forecast = &assessment->forecast;
    const Trend *trend = assessment->trend.blocks ? &assessment->trend : NULL;
    ResourceFigures *figures = must(malloc(sizeof *figures));
    *figures = (ResourceFigures){.kind = resource->kind,
                                 .device = resource->device,
                                 .source = source_of(job, resource),
                                 .unit = resource_is_bytes(resource) ? UNIT_BYTES : UNIT_COUNT,
                                 .verdict = assessment->verdict,
                                 .used = resource->used,
                                 .peak = resource->peak,
                                 .limit = resource->limit,
                                 .ceiling = resource->ceiling,
                                 .rate_per_s = forecast->rate_per_s,
                                 .per_step = forecast->per_step,
                                 .eta_s = forecast->eta_s,
                                 .eta_low_s = forecast->eta_low_s,
                                 .eta_high_s = forecast->eta_high_s,
                                 .eta_steps = forecast->eta_steps,
                                 .plateau = forecast->plateau,
                                 .bound = detector_known_plateau(&resource->detector),
                                 .overall_per_s = NAN,
                                 .overall_per_step = NAN,
                                 .late_peak = NAN,
                                 .step_slowdown = trend ? trend->slowdown : NAN};
    snprintf(figures->shape, sizeof figures->shape, "%s", (trend ? evidence_shape_name(trend->shape) : NULL) ?: "");
    field_set_text(&figures->summary, evidence_headline(resource, false).text);
    field_set_text(&figures->evidence, evidence_reasons(resource).text);
    field_set_text(&figures->unavailable, isnan(resource->used) ? why_unavailable(job, resource) : NULL);
    return figures;
}

static void take_resources(const Job *job, const Resource *urgent, Figures *figures) {
    FOR_EACH_RESOURCE (resource, job->live->monitor) {
        if (resource->kind == RESOURCE_GPU_ALLOCATED && isnan(resource->peak))
            continue;
        ResourceFigures *taken = take_resource(job, resource);
        list_append(&figures->resources, taken);
        if (resource != urgent)
            continue;
        figures->verdict = taken->verdict;
        figures->eta_s = taken->eta_s;
        field_set_text(&figures->summary, taken->summary);
        field_set_text(&figures->evidence, taken->evidence);
    }
}

static OptionsInEffect *take_options(const JobOptions *options) {
    const Policy *policy = &options->policy;
    OptionsInEffect *taken = must(malloc(sizeof *taken));
    *taken = (OptionsInEffect){.on_leak = policy->on_leak,
                               .on_limit = policy->on_limit,
                               .grace_s = policy->grace_s,
                               .checkpoint_lead_s = policy->checkpoint_lead_s,
                               .checkpoint_command = options->checkpoint_command,
                               .hard_limit = options->hard_limit,
                               .dry_run = options->dry_run,
                               .no_trim = options->no_trim,
                               .no_recorder = options->no_recorder};
    if (options->checkpoint_signal)
        field_set_text(&taken->checkpoint_signal, signal_phrase(options->checkpoint_signal).text);
    return taken;
}

static BrakeFigures *take_brakes(const Job *job) {
    const Live *live = job->live;
    bool has_cgroup = live->brake.cgroup >= 0;
    const char *objection = brake_objection(&live->brake);
    BrakeFigures *figures = must(malloc(sizeof *figures));
    *figures = (BrakeFigures){.method = has_cgroup ? METHOD_CGROUP : METHOD_SIGNALS,
                              .throttle = objection    ? (ThrottleMethod)ENUM_NONE
                                          : has_cgroup ? THROTTLE_FREEZER
                                                       : THROTTLE_SIGNALS,
                              .tracking = job->record->mode == MODE_RUN || live->tree.cgroup ? TRACKING_COMPLETE
                                                                                             : TRACKING_BEST_EFFORT,
                              .inexact_processes = (int)scans_unreadable_processes(job)};
    field_set_text(&figures->no_throttle_reason, objection);
    return figures;
}

static int by_footprint(const void *left, const void *right) {
    double a = footprint_of_member(*(void *const *)left), b = footprint_of_member(*(void *const *)right);
    return (a < b) - (a > b);
}

static void take_members(const Tree *tree, List *members) {
    CLEANUP(list_finish) List sorted = {0};
    FOR_EACH_MEMBER (member, tree)
        list_append(&sorted, member);
    if (sorted.count > 0)
        qsort(sorted.items, sorted.count, sizeof *sorted.items, by_footprint);
    for (size_t i = 0; i < sorted.count && i < MAX_MEMBERS_SHOWN; i++) {
        const Member *member = sorted.items[i];
        MemberFigures *figures = must(malloc(sizeof *figures));
        *figures = (MemberFigures){.pid = member->process.pid,
                                   .parent_pid = member->process.stat.parent,
                                   .rank = member->rank >= 0 ? (double)member->rank : NAN,
                                   .mem_bytes = footprint_of_member(member),
                                   .gpu_bytes = member->gpu_bytes > 0 ? member->gpu_bytes : NAN};
        field_set_text(&figures->name, member->process.stat.name);
        list_append(members, figures);
    }
}

static void take_ranks(const Job *job, const Resource *urgent, Figures *figures) {
    const Ranks *ranks = &job->live->ranks;
    const Rank *leaking = verdict_is_alarm(urgent->detector.assessment.verdict) ? job_leaking_rank(job, urgent) : NULL;
    figures->leaking_rank = leaking ? (double)leaking->number : NAN;
    for (size_t i = 0; i < ranks->count; i++) {
        const Rank *rank = &ranks->all[i];
        if (!rank->pid)
            continue;
        RankFigures *taken = must(malloc(sizeof *taken));
        *taken = (RankFigures){.rank = rank->number,
                               .pid = rank->pid,
                               .mem_bytes = rank->bytes[SIDE_HOST],
                               .gpu_bytes = rank->bytes[SIDE_GPU] > 0 ? rank->bytes[SIDE_GPU] : NAN,
                               .growth_bytes = job_rank_growth(job, urgent, rank)};
        list_append(&figures->ranks, taken);
    }
}

void figures_take(const Job *job, Detail detail, Figures *ret) {
    const Live *live = job->live;
    const Resource *memory = job_memory(job), *urgent = monitor_most_urgent(live->monitor);
    *ret = (Figures){.processes = (int)tree_count_alive(&live->tree),
                     .probes = (int)live->probes.count,
                     .probe_asked = inquiry_is_open(job),
                     .probe_searching = inquiry_is_searching(job),
                     .mem_bytes = estimate_bytes(job),
                     .peak_bytes = memory->peak,
                     .limit_bytes = memory->limit,
                     .gpu_bytes = gpu_usage_bytes(job),
                     .step = live->row.step > 0 ? live->row.step : NAN,
                     .elapsed_s = live->row.t,
                     .held_s = live->row.held_s,
                     .eta_s = NAN,
                     .steps_taken = NAN,
                     .step_s = NAN,
                     .judged_s = NAN,
                     .options = take_options(&job->options)};
    if (isnan(ret->gpu_bytes))
        field_set_text(&ret->gpu_unavailable, gpu_usage_unavailable_reason(job));
    take_resources(job, urgent, ret);
    take_ranks(job, urgent, ret);
    if (detail < DETAIL_FULL)
        return;
    ret->brakes = take_brakes(job);
    take_members(&live->tree, &ret->members);
}

void figures_add_overall(const Job *job, Figures *figures) {
    const Series *series = &job->live->series;
    Course course = course_of(series, 0);
    Window window = gate_window(&(Gate){.warmup = NAN}, series, &course);
    bool has_steps = window.steps >= MIN_JUDGED_STEPS;
    figures->judged_s = window_seconds(&window);
    figures->steps_taken = course.steps > 0 ? course.steps : NAN;
    figures->step_s = has_steps ? window.stepping_s / window.steps : NAN;
    FOR_EACH_ITEM (ResourceFigures, resource, &figures->resources) {
        if ((resource->kind != RESOURCE_MEMORY && resource->kind != RESOURCE_GPU) || figures->judged_s < MIN_JUDGED_S)
            continue;
        int column =
            resource->kind == RESOURCE_GPU ? monitor_place_gpu(job->live->monitor, resource->device.text) : OF_HOST;
        resource->overall_per_s = gate_leak_rate(&window, column);
        resource->overall_per_step = resource->overall_per_s * figures->step_s;
        resource->late_peak = series_highest_since(series, course.end_t / 2, column);
    }
}

json_t *figures_write_job(const Job *job, Detail detail) {
    Record record = *job->record; /* it borrows all but its figures */
    if (job->live)
        figures_take(job, detail, &record.figures);
    json_t *object = detail == DETAIL_STORED ? record_to_store(&record) : record_to_api(&record, detail);
    if (job->live)
        fields_finish(&figures_schema, &record.figures);
    return object;
}

json_t *figures_spark(const Job *job) {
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

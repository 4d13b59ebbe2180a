#include "record/figures.h"

#include "record/options.h"

static const char *const source_names[] = {"kernel", "driver", "framework", NULL};
static const char *const unit_names[] = {"bytes", "count", NULL};
static const char *const method_names[] = {"cgroup", "signals", NULL};
static const char *const throttle_names[] = {"freezer", "signals", NULL};
static const char *const tracking_names[] = {"complete", "best_effort", NULL};

static const Field resource_fields[] = {
    FIELD(ResourceFigures, kind, FIELD_ENUM, .names = resource_kind_names),
    FIELD(ResourceFigures, device, FIELD_CHARS),
    FIELD(ResourceFigures, source, FIELD_ENUM, .is_optional = true, .names = source_names),
    FIELD(ResourceFigures, unit, FIELD_ENUM, .names = unit_names),
    FIELD(ResourceFigures, verdict, FIELD_ENUM, .names = verdict_names),
    FIELD(ResourceFigures, shape, FIELD_CHARS),
    FIELD(ResourceFigures, used, FIELD_WHOLE),
    FIELD(ResourceFigures, peak, FIELD_WHOLE),
    FIELD(ResourceFigures, limit, FIELD_WHOLE),
    FIELD(ResourceFigures, ceiling, FIELD_WHOLE),
    FIELD(ResourceFigures, rate_per_s, FIELD_FIGURE),
    FIELD(ResourceFigures, per_step, FIELD_FIGURE),
    FIELD(ResourceFigures, eta_s, FIELD_FIGURE),
    FIELD(ResourceFigures, eta_low_s, FIELD_FIGURE),
    FIELD(ResourceFigures, eta_high_s, FIELD_FIGURE),
    FIELD(ResourceFigures, eta_steps, FIELD_WHOLE),
    FIELD(ResourceFigures, plateau, FIELD_WHOLE),
    FIELD(ResourceFigures, step_slowdown, FIELD_FIGURE),
    FIELD(ResourceFigures, bound, FIELD_WHOLE, .is_optional = true),
    FIELD(ResourceFigures, overall_per_s, FIELD_FIGURE, .is_optional = true),
    FIELD(ResourceFigures, overall_per_step, FIELD_FIGURE, .is_optional = true),
    FIELD(ResourceFigures, late_peak, FIELD_WHOLE, .is_optional = true),
    FIELD(ResourceFigures, summary, FIELD_TEXT),
    FIELD(ResourceFigures, evidence, FIELD_TEXT),
    FIELD(ResourceFigures, unavailable, FIELD_TEXT),
};
const Schema resource_figures_schema = SCHEMA(ResourceFigures, resource_fields);

static const Field member_fields[] = {
    FIELD(MemberFigures, pid, FIELD_INT),         FIELD(MemberFigures, parent_pid, FIELD_INT),
    FIELD(MemberFigures, name, FIELD_TEXT),       FIELD(MemberFigures, rank, FIELD_WHOLE),
    FIELD(MemberFigures, mem_bytes, FIELD_WHOLE), FIELD(MemberFigures, gpu_bytes, FIELD_WHOLE),
};
const Schema member_figures_schema = SCHEMA(MemberFigures, member_fields);

static const Field rank_fields[] = {
    FIELD(RankFigures, rank, FIELD_INT),           FIELD(RankFigures, pid, FIELD_INT),
    FIELD(RankFigures, mem_bytes, FIELD_WHOLE),    FIELD(RankFigures, gpu_bytes, FIELD_WHOLE),
    FIELD(RankFigures, growth_bytes, FIELD_WHOLE),
};
const Schema rank_figures_schema = SCHEMA(RankFigures, rank_fields);

static const Field option_fields[] = {
    FIELD(OptionsInEffect, on_leak, FIELD_ENUM, .names = response_names),
    FIELD(OptionsInEffect, on_limit, FIELD_ENUM, .names = response_names),
    FIELD(OptionsInEffect, grace_s, FIELD_FIGURE),
    FIELD(OptionsInEffect, checkpoint_signal, FIELD_TEXT),
    FIELD(OptionsInEffect, checkpoint_command, FIELD_FLAG),
    FIELD(OptionsInEffect, checkpoint_lead_s, FIELD_FIGURE),
    FIELD(OptionsInEffect, hard_limit, FIELD_FLAG),
    FIELD(OptionsInEffect, dry_run, FIELD_FLAG),
    FIELD(OptionsInEffect, no_trim, FIELD_FLAG),
    FIELD(OptionsInEffect, no_recorder, FIELD_FLAG),
};
static const Schema options_schema = SCHEMA(OptionsInEffect, option_fields);

static const Field brake_fields[] = {
    FIELD(BrakeFigures, method, FIELD_ENUM, .names = method_names),
    FIELD(BrakeFigures, throttle, FIELD_ENUM, .names = throttle_names),
    FIELD(BrakeFigures, no_throttle_reason, FIELD_TEXT),
    FIELD(BrakeFigures, tracking, FIELD_ENUM, .names = tracking_names),
    FIELD(BrakeFigures, inexact_processes, FIELD_INT),
};
static const Schema brakes_schema = SCHEMA(BrakeFigures, brake_fields);

static const Field fields[] = {
    FIELD(Figures, processes, FIELD_INT),
    FIELD(Figures, mem_bytes, FIELD_WHOLE),
    FIELD(Figures, peak_bytes, FIELD_WHOLE),
    FIELD(Figures, limit_bytes, FIELD_WHOLE),
    FIELD(Figures, gpu_bytes, FIELD_WHOLE),
    FIELD(Figures, verdict, FIELD_ENUM, .names = verdict_names),
    FIELD(Figures, eta_s, FIELD_FIGURE),
    FIELD(Figures, summary, FIELD_TEXT),
    FIELD(Figures, evidence, FIELD_TEXT),
    FIELD(Figures, step, FIELD_WHOLE),
    FIELD(Figures, elapsed_s, FIELD_FIGURE),
    FIELD(Figures, resources, FIELD_LIST, .schema = &resource_figures_schema),
    FIELD(Figures, gpu_unavailable, FIELD_TEXT, DETAIL_BRIEF),
    FIELD(Figures, held_s, FIELD_FIGURE, DETAIL_BRIEF),
    FIELD(Figures, steps_taken, FIELD_WHOLE, DETAIL_BRIEF, .is_optional = true),
    FIELD(Figures, step_s, FIELD_FIGURE, DETAIL_BRIEF, .is_optional = true),
    FIELD(Figures, judged_s, FIELD_FIGURE, DETAIL_BRIEF, .is_optional = true),
    FIELD(Figures, probes, FIELD_INT, DETAIL_BRIEF),
    FIELD(Figures, probe_asked, FIELD_FLAG, DETAIL_BRIEF),
    FIELD(Figures, probe_searching, FIELD_FLAG, DETAIL_BRIEF),
    FIELD(Figures, ranks, FIELD_LIST, DETAIL_BRIEF, .schema = &rank_figures_schema),
    FIELD(Figures, leaking_rank, FIELD_WHOLE, DETAIL_BRIEF),
    FIELD(Figures, options, FIELD_OBJECT, DETAIL_BRIEF, .schema = &options_schema),
    FIELD(Figures, brakes, FIELD_OBJECT, DETAIL_FULL, .schema = &brakes_schema),
    FIELD(Figures, members, FIELD_LIST, DETAIL_FULL, .schema = &member_figures_schema),
    FIELD(Figures, spark, FIELD_JSON, DETAIL_FULL, .is_optional = true),
};
const Schema figures_schema = SCHEMA(Figures, fields);

/* What was measured of a job at one moment. A finished job keeps its last. docs/openapi.yaml explains each field. */
#pragma once

#include "detect/monitor.h"
#include "policy/ladder.h"
#include "record/fields.h"

typedef enum FigureSource { SOURCE_KERNEL, SOURCE_DRIVER, SOURCE_FRAMEWORK } FigureSource;
typedef enum Unit { UNIT_BYTES, UNIT_COUNT } Unit;
typedef enum BrakeMethod { METHOD_CGROUP, METHOD_SIGNALS } BrakeMethod;
typedef enum ThrottleMethod { THROTTLE_FREEZER, THROTTLE_SIGNALS } ThrottleMethod;
typedef enum Tracking { TRACKING_COMPLETE, TRACKING_BEST_EFFORT } Tracking;

typedef struct ResourceFigures {
    ResourceKind kind;
    DeviceName device;
    FigureSource source;
    Unit unit;
    Verdict verdict;
    char shape[16];
    double used, peak, limit, ceiling;
    double rate_per_s, per_step, eta_s, eta_low_s, eta_high_s, eta_steps, plateau, step_slowdown;
    double bound;                                      /* where it will stop, as the probe has found */
    double overall_per_s, overall_per_step, late_peak; /* see figures_add_overall */
    char *summary, *evidence, *unavailable;
} ResourceFigures;

typedef struct MemberFigures {
    int pid, parent_pid;
    char *name;
    double rank, mem_bytes, gpu_bytes;
} MemberFigures;

typedef struct RankFigures {
    int rank, pid;
    double mem_bytes, gpu_bytes, growth_bytes;
} RankFigures;

typedef struct OptionsInEffect {
    Response on_leak, on_limit;
    double grace_s, checkpoint_lead_s;
    char *checkpoint_signal;
    bool checkpoint_command, hard_limit, dry_run, no_trim, no_recorder;
} OptionsInEffect;

typedef struct BrakeFigures {
    BrakeMethod method;
    ThrottleMethod throttle; /* ENUM_NONE if it cannot be throttled */
    char *no_throttle_reason;
    Tracking tracking;
    int inexact_processes;
} BrakeFigures;

typedef struct Figures {
    int processes, probes;
    bool probe_asked, probe_searching;
    double mem_bytes, peak_bytes, limit_bytes, gpu_bytes;
    char *gpu_unavailable;
    double step, elapsed_s, held_s, leaking_rank;
    double steps_taken, step_s, judged_s; /* see figures_add_overall */

    /* Of the most urgent resource. */
    Verdict verdict;
    double eta_s;
    char *summary, *evidence;

    List resources, members, ranks; /* of ResourceFigures, MemberFigures and RankFigures */
    OptionsInEffect *options;
    BrakeFigures *brakes;
    json_t *spark; /* only of a finished job */
} Figures;

extern const Schema figures_schema, resource_figures_schema, member_figures_schema, rank_figures_schema;

/* A job that is in the daemon's memory: one that runs, or a finished one on its way to or from the store. */
#pragma once

#include "act/brake.h"
#include "base/text.h"
#include "detect/ranks.h"
#include "guard/account.h"
#include "guard/pool.h"
#include "proc/footprint.h"
#include "record/options.h"
#include "record/record.h"
#include "series/series.h"

#define JOB_MAX_POOLS 8

/* What exists only while the job has processes. Times are of the monotonic clock. */
typedef struct Live {
    /* Its processes, and where they are. */
    Tree tree;
    Brake brake;
    List probes;                /* of ProbeLink */
    Pool *pools[JOB_MAX_POOLS]; /* the machine first */
    size_t pool_count;
    struct Job *parent;
    json_t *gids; /* its owner's, when it was registered */

    /* What was measured, and what follows from it. */
    Row row; /* the latest reading */
    Footprint footprint;
    double gpu_totals[MONITOR_MAX_GPUS];
    bool suspended; /* stopped by somebody else, as with Ctrl-Z */
    Series series;
    Ranks ranks;
    Monitor *monitor;
    Ladder ladder;
    double start_s, clock_s;
    double due_s; /* of its next look; set it with job_look_at */

    /* Each of these is private to the module of its name. */
    struct OpenAlerts *alerts;
    struct Discovery *discovery;
    struct Ending *ending;
    struct Enforce *enforce;
    struct Estimate *estimate;
    struct GpuUsage *gpu_usage;
    struct Growers *growers;
    struct Holders *holders;
    struct Incidents *incidents;
    struct Inquiry *inquiry;
    struct KernelKills *kernel_kills;
    struct Look *look;
    struct Measure *measure;
    struct Phases *phases;
    struct Scans *scans;
    struct StepCount *steps;
    struct Symbols *symbols;
    struct Top *top;
    struct Trim *trim;
} Live;

typedef struct Job {
    uint64_t key; /* short-lived stand-in for the id */
    struct Job *next, *previous;
    Record *record;
    Account *account;
    JobOptions options; /* its settings, under its terms */
    Live *live;
    char *csv;                   /* the series of a finished job, until the store has it */
    bool is_changed;             /* it is waiting to be taken by job_take_changed */
    bool wants_series_saved;     /* the store has fallen behind */
    bool is_forgotten;           /* it has left the registry, and is freed once that has been published */
    struct Archived *archived;   /* private to control/archive */
    struct Published *published; /* private to control/publish */
} Job;

/* Takes over the record. */
Job *job_create(Record *record, Account *account);

/* It must not be live. */
void job_destroy(Job *job);

/* Call it after any change in the record that a waiting client should hear of. */
void job_touch(Job *job);

/* Has the loop come back to the job, without a new revision. */
void job_mark(Job *job);

void job_want_series_saved(Job *job);

/* The next job that has been touched or marked, or NULL. */
Job *job_take_changed(void);
bool job_any_changed(void);

void job_set_state(Job *job, JobState state);

/* Records something that the owner should know. The message continues the job's name: "is leaking ...". */
Event *job_event(Job *job, EventKind kind, const char *format, ...) PRINTF_LIKE(3);

/* Sets when the loop next looks at a live job; 0 for at once. */
void job_look_at(Job *job, double due_s);

/* The earliest time that has been set since the last call. */
double job_take_earliest_look_s(void);

static inline Resource *job_memory(const Job *job) {
    return &job->live->monitor->resources[RESOURCE_MEMORY];
}

/* What the ladder's last decision was about. */
static inline const Resource *job_subject(const Job *job) {
    return job->live->ladder.subject ?: job_memory(job);
}

/* The rank in which this resource grows, or NULL. */
const Rank *job_leaking_rank(const Job *job, const Resource *resource);

/* What the rank has gained since that resource began to grow; NAN if that does not grow. */
double job_rank_growth(const Job *job, const Resource *resource, const Rank *rank);

/* What one of its processes holds of all GPUs: its tensors if its framework says, since those show growth in a pool. */
double job_member_gpu_bytes(const Job *job, const Member *member);

/* Puts its limits, and the administrator's, into effect. */
void job_apply_limits(Job *job);

/* Whether `job` is `outer`, or runs inside it. */
bool job_is_inside(const Job *job, const Job *outer);

bool job_is_in_pool(const Job *job, const Pool *pool);

/* Whether an enclosing job in that pool already counts its memory. */
bool job_is_nested_in(const Job *job, const Pool *pool);

/* The one with the least room. */
const Pool *job_tightest_pool(const Job *job);

/* What a limit in percent is a share of. */
double job_total_memory(const Job *job);

/* Brings the job's own clock, which stands still while the job does, up to `now_s`. Call it before a hold changes. */
void job_advance_clock(Job *job, double now_s);

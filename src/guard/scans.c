#include "guard/scans.h"

#include <math.h>

#include "base/background.h"
#include "base/clock.h"
#include "guard/measure.h"
#include "proc/scan.h"

/* Shares of one core. Scans come in lumps, and a minute of one job's should stay within 1%. */
#define BUDGET 0.008
#define BUDGET_NEAR_CAP 0.1
#define BUDGET_OVER_CAP 0.5
#define BUDGET_OF_ALL_JOBS 0.05

#define MAX_ROUTINE_SCANS 4
#define MIN_ROUTINE_INTERVAL_S 0.25
#define MIN_GAP (256 * KIB) /* between the bounds, to be worth a scan */
#define MIN_CONFIRMED_SHARE 0.02
#define STALE_S 30.0
/* A scan that discounts this much more of the footprint shows that the peak since the last one may be too high. */
#define REFUTED_SHARE 0.02
/* Files that cannot be tied to the job are warned of from this size on, and again at each such factor. */
#define MIN_UNTIED (64 * MIB)
#define UNTIED_FACTOR 4
/* They must stay for this long. A file that is only being handed over is deleted as soon as it is mapped. */
#define MIN_UNTIED_S 5.0

typedef struct ScanTask {
    Guard *guard;
    uint64_t key, ticket;
    bool is_routine;
    Scan *scan;
    AfterScan *after;
} ScanTask;

typedef struct Scans {
    uint64_t ticket;  /* of the scan that is awaited, or 0 */
    uint64_t changes; /* of the tree, at the last scan */
    double taken_s, taken_t, cost_s;
    double faults;          /* of the job, at the last scan */
    double confirmed_share; /* of the gap between the bounds, that the last scan found to be held */
    bool wanted;            /* it waits for its turn */
    size_t unreadable;
    double untied_since_s; /* of files in /dev/shm */
} Scans;

static unsigned routine_scans; /* in flight, of all jobs */
static double next_routine_scan_s;

void scans_start(Job *job) {
    job->live->scans = must(malloc(sizeof(Scans)));
    *job->live->scans = (Scans){.taken_t = measure_awaits_first_scan(job) ? -INFINITY : 0, .confirmed_share = 1};
}

void scans_finish(Job *job) {
    free(job->live->scans);
}

void scans_discard(Job *job) {
    job->live->scans->ticket = 0;
}

size_t scans_unreadable_processes(const Job *job) {
    return job->live->scans->unreadable;
}

static void run_scan(void *context) {
    scan_run(((ScanTask *)context)->scan);
}

/* What the same user's other jobs account for. */
static double files_of_others(const Guard *guard, const Job *job) {
    double bytes = 0;
    FOR_EACH_LIVE_JOB (other, &guard->registry)
        if (other != job && other->record->owner_uid == job->record->owner_uid)
            bytes += other->live->brake.cgroup >= 0 ? other->live->footprint.shared
                                                    : other->live->tree.last_scan.shmem_files;
    return bytes;
}

static void warn_of_untied_files(const Guard *guard, Job *job, double bytes, double now_s) {
    Live *live = job->live;
    Scans *state = live->scans;
    double least = fmax(MIN_UNTIED, UNTIED_FACTOR * job->record->uncounted_bytes);
    bytes -= bytes >= least ? files_of_others(guard, job) : 0;
    bool is_much = bytes >= least && live->brake.cgroup < 0;
    state->untied_since_s = is_much ? state->untied_since_s ?: now_s : 0;
    live->tree.last_scan.must_seek_files |= is_much;
    if (!is_much || now_s - state->untied_since_s < MIN_UNTIED_S)
        return;
    job->record->uncounted_bytes = bytes;
    job_event(job, EVENT_WARNING,
              "may hold more than is counted: since it started, %s of its user's files have appeared in /dev/shm that "
              "cannot be tied to it. They take memory until they are deleted; see: ls -lt /dev/shm",
              size_phrase(bytes).text);
}

static void take_result(Guard *guard, Job *job, const Scan *scan) {
    Live *live = job->live;
    Scans *state = live->scans;
    Resource *memory = job_memory(job);
    double now_s = clock_now_s();
    job_advance_clock(job, now_s);
    tree_refresh(&live->tree);
    tree_discover(&live->tree);
    measure_estimate(guard, job);
    Footprint before = live->footprint;
    state->unreadable = scan_apply(scan, &live->tree);
    measure_estimate(guard, job);

    double found = live->footprint.at_least - before.at_least, gap = before.at_most - before.at_least;
    double t = live->row.t - live->row.held_s;
    pace_correct(&memory->detector.pace, found, state->taken_t, t);
    if (gap > MIN_GAP)
        state->confirmed_share = clamp(2 * found / gap, MIN_CONFIRMED_SHARE, 1);
    measure_note_scan(job, live->footprint.discounted - before.discounted > REFUTED_SHARE * before.bytes);
    state->ticket = 0;
    state->taken_s = now_s;
    state->taken_t = t;
    state->cost_s = scan_cpu_s(scan);
    state->changes = scan_is_complete(scan, &live->tree) ? live->tree.changes : 0;
    state->faults = live->row.faults;
    warn_of_untied_files(guard, job, scan_untied_bytes(scan), now_s);
    measure_feed(job);
}

static void finish_scan(void *context) {
    AUTO_FREE ScanTask *task = context;
    Guard *guard = task->guard;
    if (task->is_routine) {
        routine_scans--;
        next_routine_scan_s =
            fmax(next_routine_scan_s, clock_now_s() - 1) + scan_cpu_s(task->scan) / BUDGET_OF_ALL_JOBS;
    }
    Job *job = registry_find_key(&guard->registry, task->key);
    if (job && job->live && job->live->scans->ticket == task->ticket) {
        take_result(guard, job, task->scan);
        task->after(guard, job);
    }
    scan_destroy(task->scan);
}

static int start(Guard *guard, Job *job, bool is_routine, AfterScan *after) {
    static uint64_t last_ticket;
    MachineCounters machine = machine_counters(clock_now_s());
    ScanTask *task = must(malloc(sizeof *task));
    *task = (ScanTask){guard, job->key, ++last_ticket, is_routine, scan_create(&job->live->tree, &machine), after};
    int r = background_run(run_scan, finish_scan, task);
    if (r < 0) {
        scan_destroy(task->scan);
        free(task);
        return r;
    }
    job->live->scans->ticket = last_ticket;
    routine_scans += is_routine;
    return 0;
}

int scans_confirm(Guard *guard, Job *job, AfterScan *after) {
    return start(guard, job, false, after);
}

static bool is_longest_waiting(const Guard *guard, const Job *job) {
    FOR_EACH_LIVE_JOB (other, &guard->registry)
        if (other->live->scans->wanted && other->live->scans->taken_s < job->live->scans->taken_s - STALE_S)
            return false;
    return true;
}

/* 0 unless the job may be at its cap. */
static double urgent_budget(const Job *job) {
    const Live *live = job->live;
    const Footprint *footprint = &live->footprint;
    const Resource *memory = job_memory(job);
    double cap = job->record->state == JOB_ENDING ? LADDER_OVERDRAFT * memory->limit : resource_cap(memory);
    double room = cap - footprint->at_least, gap = footprint->at_most - footprint->at_least;
    /* The machine guard must know whose growth it is. */
    if (gap > MIN_GAP && memory->ceiling <= footprint->at_least)
        return BUDGET_NEAR_CAP;
    if (room <= 0 || gap < room)
        return 0;
    return footprint->bytes >= cap || gap * live->scans->confirmed_share >= room ? BUDGET_OVER_CAP : BUDGET_NEAR_CAP;
}

void scans_plan(Guard *guard, Job *job, double now_s, AfterScan *after) {
    Live *live = job->live;
    Scans *state = live->scans;
    const Footprint *footprint = &live->footprint;
    state->wanted = false;
    /* A paused job does not change, but one that a new daemon has taken up must be measured once. */
    if (state->ticket || (job->record->state == JOB_PAUSED && !measure_awaits_first_scan(job)))
        return;
    double waited_s = now_s - state->taken_s, budget = urgent_budget(job);
    if (budget > 0 && waited_s >= state->cost_s * (1 / budget - 1)) {
        start(guard, job, false, after);
        return;
    }
    bool is_stale = state->changes != live->tree.changes || (waited_s > STALE_S && live->row.faults != state->faults);
    bool is_uncertain = footprint->at_most - footprint->at_least > MIN_GAP || (footprint->may_share && is_stale) ||
                        (measure_awaits_first_scan(job) && live->brake.cgroup < 0) ||
                        live->tree.last_scan.must_seek_files;
    state->wanted = is_uncertain && waited_s >= fmax(state->cost_s / BUDGET, MIN_ROUTINE_INTERVAL_S);
    if (state->wanted && routine_scans < MAX_ROUTINE_SCANS && now_s >= next_routine_scan_s &&
        is_longest_waiting(guard, job))
        start(guard, job, true, after);
}

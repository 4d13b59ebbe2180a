#include "daemon/measure.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/background.h"
#include "daemon/enforce.h"
#include "daemon/identify.h"
#include "sample/births.h"

/* Two samples a second show a leak within a minute. An older job's windows are longer, and need fewer; so does
 * one whose memory has not moved for a while. */
#define YOUNG_S 600.0
#define STILL_S 10.0
#define YOUNG_INTERVAL_S 0.5
#define INTERVAL_S 1.0
#define SAMPLES_PER_DESCRIPTOR_COUNT 4
#define MOST_SKIPPED_COUNTS 16
#define REDISCOVERY_S 60.0

/* Shares of one core. */
#define DISCOVERY_BUDGET 0.05
#define SWEEP_BUDGET 0.008 /* sweeps come in lumps, and a minute of them should stay within 1% */
#define SWEEP_BUDGET_NEAR_LIMIT 0.1
#define SWEEP_BUDGET_OF_ALL_JOBS 0.05
#define MOST_ROUTINE_SWEEPS 4
#define LEAST_DOUBT (256 * KIB)
#define STALE_S 30.0
#define MOST_DISCARDED 3

static double interval_s(const Live *live) {
    return live->row.t < YOUNG_S && live->row.t - live->moved_t < STILL_S ? YOUNG_INTERVAL_S : INTERVAL_S;
}

static double running_t(const Live *live) {
    return live->row.t - live->row.held_s;
}

double measure_next_sample_s(const Job *job) {
    double wait_s = job->live->next_sample_t - running_t(job->live);
    return wait_s > 0 ? wait_s : interval_s(job->live);
}

static void discover(Job *job, double now_s) {
    Live *live = job->live;
    Births births = births_since(&live->births, &live->tree, now_s);
    live->may_have_forked =
        live->may_have_forked || births == BIRTHS_MAYBE_HERE || (live->tree.cgroup && births == BIRTHS_ELSEWHERE);
    double waited_s = now_s - live->discovered_s;
    /* A process can also be moved into a cgroup, or come back under a quota. */
    bool is_due = live->may_have_forked ||
                  waited_s > (live->tree.cgroup || live->tree.overflowed ? REDISCOVERY_S / 6 : REDISCOVERY_S);
    if (tree_count_alive(&live->tree) > 0 && !(is_due && waited_s >= live->discovery_cost_s / DISCOVERY_BUDGET))
        return;
    double start_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    tree_discover(&live->tree);
    live->discovery_cost_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start_s;
    live->discovered_s = now_s;
    live->may_have_forked = false;
    if (live->tree.overflowed && !live->warned_of_overflow)
        job_event(job, "warning", "has more processes than can be followed; only %zu are counted", live->tree.count);
    live->warned_of_overflow = live->warned_of_overflow || live->tree.overflowed;
}

static void estimate(Job *job) {
    Live *live = job->live;
    live->footprint = footprint_estimate(&live->tree);
    if (live->brake.cgroup >= 0)
        cgroup_read_footprint(live->brake.cgroup, &live->footprint);
    job_memory(job)->ceiling = live->footprint.bytes + pool_room(job_tightest_pool(job));
    live->moved_t = live->row.memory == live->footprint.bytes ? live->moved_t : live->row.t;
    live->row.memory = live->footprint.bytes;
    live->row.workers = live->footprint.workers;
    live->row.shared = live->footprint.shared;
    live->row.swapped = live->footprint.swapped;
}

bool measure_job(Job *job, double now_s) {
    Live *live = job->live;
    pid_t first = live->tree.count > 0 ? live->tree.members[0].process.pid : 0;
    tree_refresh(&live->tree);
    discover(job, now_s);
    if (live->tree.count > 0 && live->tree.members[0].process.pid != first)
        job->revision++; /* so that the store learns by which processes to find it again */
    size_t alive = 0, stopped = 0;
    live->row.cpu_s = live->row.faults = 0;
    FOR_EACH_MEMBER (member, &live->tree) {
        const ProcessStat *stat = &member->process.stat;
        alive += !process_is_zombie(&member->process);
        stopped += stat->state == 'T';
        live->row.cpu_s += stat->cpu_s;
        live->row.faults += stat->faults + stat->reaped_faults;
    }
    live->row.processes = (double)live->tree.count; /* zombies use up the limit too */
    live->suspended = alive > 0 && stopped == alive;
    estimate(job);
    /* The keeper leaves only when it has no child, which settles any race between a fork and our walk. */
    const Process *keeper = &live->tree.keeper;
    bool keeps_us = keeper->pid == getppid(); /* we were started from inside this job */
    bool kept = keeper->directory >= 0 && (live->tree.count == 0 || live->tree.overflowed) &&
                keeper->stat.state != 'T' && !keeps_us;
    return alive > 0 || kept || (live->brake.cgroup >= 0 && cgroup_is_populated(live->brake.cgroup));
}

/* The limit is on each process, so the fullest one stands for the job. */
static void count_descriptors(Live *live) {
    const Member *fullest = NULL;
    bool has_changed = false;
    FOR_EACH_MEMBER (member, &live->tree) {
        /* A count that stays the same is taken ever more rarely. */
        if (member->counts_to_skip-- <= 0) {
            double count = process_count_descriptors(&member->process);
            has_changed = has_changed || count != member->descriptors;
            member->same_counts = count == member->descriptors ? member->same_counts + 1 : 0;
            member->counts_to_skip =
                member->same_counts < MOST_SKIPPED_COUNTS / 2 ? 2 * member->same_counts : MOST_SKIPPED_COUNTS;
            member->descriptors = count;
        }
        if (!isnan(member->descriptors) && (!fullest || member->descriptors > fullest->descriptors))
            fullest = member;
    }
    live->row.descriptors = fullest ? fullest->descriptors : NAN;
    if (fullest && has_changed) {
        live->monitor->resources[RESOURCE_DESCRIPTORS].limit = process_limit(&fullest->process, "Max open files");
        live->monitor->resources[RESOURCE_PROCESSES].limit = process_limit(&fullest->process, "Max processes");
    }
}

void measure_feed(Job *job) {
    Live *live = job->live;
    Resource *memory = job_memory(job);
    if (live->footprint.bytes <= 0)
        return; /* it is exiting */
    if (memory->peak < memory->limit)
        live->exactness.trusted_peak = memory->peak;
    /* What a job frees on its way out says nothing about its leak. */
    bool due =
        running_t(live) >= live->next_sample_t && !live->brake.held && !live->suspended && job->state != JOB_ENDING;
    if (due && live->samples++ % SAMPLES_PER_DESCRIPTOR_COUNT == 0)
        count_descriptors(live);
    Reading reading = row_to_reading(&live->row);
    if (!due) {
        monitor_poll(live->monitor, &reading);
        return;
    }
    monitor_sample(live->monitor, &reading);
    identify_sample_ranks(job, reading.t);
    series_add(&live->series, &live->row);
    /* On a grid of the wall clock, so that all jobs are sampled in one wake-up. */
    double interval = interval_s(live), wait_s = interval - fmod(live->clock_s, interval);
    live->next_sample_t = reading.t + (wait_s < interval / 2 ? wait_s + interval : wait_s);
}

typedef struct SweepTask {
    Guard *guard;
    uint64_t key, ticket;
    bool routine, confirms;
    Sweep *sweep;
} SweepTask;

static void run_sweep(void *context) {
    sweep_run(((SweepTask *)context)->sweep);
}

static void take_result(Job *job, const SweepTask *task) {
    Live *live = job->live;
    Exactness *exactness = &live->exactness;
    double now_s = clock_now_s();
    exactness->ticket = 0;
    exactness->taken_s = now_s;
    exactness->cost_s = sweep_cpu_s(task->sweep);
    job_advance_clock(job, now_s);
    tree_refresh(&live->tree);
    tree_discover(&live->tree);
    if (!task->confirms && !sweep_is_clean(task->sweep, &live->tree) && ++exactness->discarded <= MOST_DISCARDED)
        return;
    Footprint before = footprint_estimate(&live->tree);
    exactness->unreadable = sweep_apply(task->sweep, &live->tree);
    exactness->changes = sweep_is_clean(task->sweep, &live->tree) ? live->tree.changes : 0;
    exactness->discarded = 0;
    exactness->faults = live->row.faults;
    estimate(job);
    if (before.doubt > LEAST_DOUBT)
        exactness->copy_share = clamp(2 * (live->footprint.bytes - before.bytes) / before.doubt, 0.02, 1);
    if (task->confirms)
        job_memory(job)->peak = exactness->trusted_peak;
    measure_feed(job);
    enforce_policy(task->guard, job, task->confirms);
}

static void finish_sweep(void *context) {
    AUTO_FREE SweepTask *task = context;
    Guard *guard = task->guard;
    if (task->routine) {
        guard->routine_sweeps--;
        guard->next_routine_sweep_s =
            fmax(guard->next_routine_sweep_s, clock_now_s() - 1) + sweep_cpu_s(task->sweep) / SWEEP_BUDGET_OF_ALL_JOBS;
    }
    Job *job = registry_find_key(&guard->registry, task->key);
    if (job && job->live && job->live->exactness.ticket == task->ticket)
        take_result(job, task);
    sweep_destroy(task->sweep);
}

static int start_sweep(Guard *guard, Job *job, bool routine, bool confirms) {
    static uint64_t last_ticket;
    SweepTask *task = must(malloc(sizeof *task));
    *task = (SweepTask){guard, job->key, ++last_ticket, routine, confirms, sweep_create(&job->live->tree)};
    int r = background_run(run_sweep, finish_sweep, task);
    if (r < 0) {
        sweep_destroy(task->sweep);
        free(task);
        return r;
    }
    job->live->exactness.ticket = last_ticket;
    guard->routine_sweeps += routine;
    return 0;
}

int measure_confirm(Guard *guard, Job *job) {
    return start_sweep(guard, job, false, true);
}

static bool is_longest_waiting(const Guard *guard, const Job *job) {
    FOR_EACH_LIVE_JOB (other, &guard->registry)
        if (other->live->exactness.wanted && other->live->exactness.taken_s < job->live->exactness.taken_s - STALE_S)
            return false;
    return true;
}

void measure_plan_sweep(Guard *guard, Job *job, double now_s) {
    Live *live = job->live;
    Exactness *exactness = &live->exactness;
    const Footprint *footprint = &live->footprint;
    exactness->wanted = false;
    if (!footprint->needs_sweeps || exactness->ticket || job->state >= JOB_PAUSED)
        return;
    double waited_s = now_s - exactness->taken_s, room = resource_line(job_memory(job)) - footprint->bytes;
    bool near = room > 0 && footprint->doubt >= room;
    bool likely_over = near && footprint->doubt * exactness->copy_share >= room;
    if (likely_over || (near && waited_s >= exactness->cost_s / SWEEP_BUDGET_NEAR_LIMIT)) {
        start_sweep(guard, job, false, false);
        return;
    }
    bool in_doubt = footprint->doubt > LEAST_DOUBT || exactness->changes != live->tree.changes ||
                    (waited_s > STALE_S && live->row.faults != exactness->faults);
    exactness->wanted = in_doubt && waited_s >= fmax(exactness->cost_s / SWEEP_BUDGET, YOUNG_INTERVAL_S / 2);
    if (exactness->wanted && guard->routine_sweeps < MOST_ROUTINE_SWEEPS && now_s >= guard->next_routine_sweep_s &&
        is_longest_waiting(guard, job))
        start_sweep(guard, job, true, false);
}

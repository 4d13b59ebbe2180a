#include "guard/measure.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "guard/identify.h"
#include "guard/phases.h"
#include "guard/room.h"
#include "proc/births.h"

/* Two samples a second show a leak within a minute. An older job's windows are longer, and need fewer; so does
 * one whose memory has not moved for a while. */
#define YOUNG_S 600.0
#define STILL_S 10.0
#define YOUNG_INTERVAL_S 0.5
#define INTERVAL_S 1.0
#define SAMPLES_PER_DESCRIPTOR_COUNT 4
#define MAX_SKIPPED_COUNTS 16
#define REDISCOVERY_S 60.0
#define MAX_SAMPLE_GAP 1.02 /* between the bounds, for the first sample */

#define DISCOVERY_BUDGET 0.05 /* of a core */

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

void measure_estimate(const Guard *guard, Job *job) {
    Live *live = job->live;
    MachineCounters machine = machine_counters(clock_now_s());
    Charge charge;
    bool has_charge = live->brake.cgroup >= 0 && cgroup_read_charge(live->brake.cgroup, &charge) >= 0;
    live->footprint = footprint_estimate(&live->tree, has_charge ? &charge : NULL, &machine);
    double bytes = live->footprint.at_least;
    live->tree.last_scan.bytes = fmin(live->tree.last_scan.bytes, bytes);
    job_memory(job)->ceiling = bytes + room_of_job(&guard->registry, job);
    live->moved_t = live->row.memory == bytes ? live->moved_t : live->row.t;
    live->row.memory = bytes;
    live->row.workers = live->footprint.workers;
    live->row.shared = fmin(live->footprint.shared, bytes);
    live->row.swapped = live->footprint.swapped;
}

bool measure_job(const Guard *guard, Job *job, double now_s) {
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
        member->largest_size = fmax(member->largest_size, footprint_of_member(member));
        live->row.cpu_s += stat->cpu_s;
        live->row.faults += stat->faults + stat->reaped_faults;
    }
    live->row.processes = (double)live->tree.count; /* zombies use up the limit too */
    live->suspended = alive > 0 && stopped == alive;
    measure_estimate(guard, job);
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
                member->same_counts < MAX_SKIPPED_COUNTS / 2 ? 2 * member->same_counts : MAX_SKIPPED_COUNTS;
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
    live->best_bytes = live->footprint.bytes;
    live->scan.sure_peak = fmax(live->scan.sure_peak, live->footprint.at_least);
    memory->peak = fmax(memory->peak, live->footprint.bytes);
    /* The first scan of a job that was already running may find far more, and that would look like growth. */
    bool awaits_scan = live->scan.is_first && live->footprint.at_most > MAX_SAMPLE_GAP * live->footprint.at_least;
    /* What a job frees on its way out says nothing about its leak. */
    bool due = running_t(live) >= live->next_sample_t && !live->brake.held && !live->suspended &&
               job->state != JOB_ENDING && !awaits_scan;
    if (due && live->samples++ % SAMPLES_PER_DESCRIPTOR_COUNT == 0)
        count_descriptors(live);
    Reading reading = row_to_reading(&live->row);
    if (!due) {
        monitor_poll(live->monitor, &reading);
        return;
    }
    Doubt last_doubt = memory->detector.assessment.doubt;
    monitor_sample(live->monitor, &reading);
    Doubt doubt = memory->detector.assessment.doubt;
    if (doubt != last_doubt && doubt != DOUBT_NONE)
        log_debug("%s: its memory grows, but is not called a leak: %s", job->id, doubt_name(doubt));
    phases_sample(job, reading.t);
    identify_sample_ranks(job, reading.t);
    series_add(&live->series, &live->row);
    /* On a grid of the wall clock, so that all jobs are sampled in one wake-up. */
    double interval = interval_s(live), wait_s = interval - fmod(live->clock_s, interval);
    live->next_sample_t = reading.t + (wait_s < interval / 2 ? wait_s + interval : wait_s);
}

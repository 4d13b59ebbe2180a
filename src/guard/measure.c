#include "guard/measure.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/table_layout.h"
#include "diagnose/link.h"
#include "guard/discovery.h"
#include "guard/estimate.h"
#include "guard/identify.h"
#include "guard/phases.h"
#include "guard/room.h"
#include "guard/usage.h"

/* Two samples a second show a leak within a minute. An older job's windows are longer, and need fewer; so does
 * one whose memory has not moved for a while. */
#define YOUNG_S 600.0
#define STILL_S 10.0
#define YOUNG_INTERVAL_S 0.5
#define INTERVAL_S 1.0
#define SAMPLES_PER_DESCRIPTOR_COUNT 4
#define MAX_SKIPPED_COUNTS 16
#define MAX_SAMPLE_GAP 1.02 /* between the bounds, for the first sample */

/* The store gets the series each time that the job's age has doubled, within these bounds. */
#define MIN_SAVE_INTERVAL_S 10.0
#define MAX_SAVE_INTERVAL_S 60.0

typedef struct Measure {
    double counted_t;       /* up to when that is in the record's byte-seconds */
    bool awaits_first_scan; /* it was already running when we came */
    double moved_t;         /* when its memory last did */
    double next_sample_t;   /* in running time */
    double saved_s;
    unsigned samples;
} Measure;

void measure_start(Job *job, bool is_empty) {
    Live *live = job->live;
    live->measure = must(malloc(sizeof(Measure)));
    *live->measure = (Measure){.awaits_first_scan = !is_empty, .saved_s = live->clock_s};
    if (is_empty)
        live->tree.last_scan.machine = machine_counters(live->clock_s);
}

void measure_finish(Job *job) {
    free(job->live->measure);
}

void measure_restore(Job *job, const Figures *last) {
    estimate_raise_peak(job, fmax(job_memory(job)->peak, last->peak_bytes));
    job->live->measure->counted_t = fmax(last->elapsed_s, 0);
}

void measure_note_scan(Job *job, bool has_refuted_peak) {
    estimate_note_scan(job, has_refuted_peak);
    job->live->measure->awaits_first_scan = false;
}

bool measure_awaits_first_scan(const Job *job) {
    return job->live->measure->awaits_first_scan;
}

void measure_sample_soon(Job *job) {
    job->live->measure->next_sample_t = 0;
    job_look_at(job, 0);
}

static double interval_s(const Live *live) {
    return live->row.t < YOUNG_S && live->row.t - live->measure->moved_t < STILL_S ? YOUNG_INTERVAL_S : INTERVAL_S;
}

static double running_t(const Live *live) {
    return live->row.t - live->row.held_s;
}

double measure_next_sample_s(const Job *job) {
    double wait_s = job->live->measure->next_sample_t - running_t(job->live);
    return wait_s > 0 ? wait_s : interval_s(job->live);
}

static void leave_out_tables(Live *live) {
    for (size_t i = 0; live->probes.count == 0 && i < live->tree.count; i++) { /* an attach has ended */
        live->tree.members[i].process.table_bytes = 0;
        live->tree.members[i].process.table_inode = 0;
    }
    FOR_EACH_ITEM (ProbeLink, link, &live->probes) {
        Member *member = link_facts(link)->table >= 0 ? tree_find(&live->tree, link_pid(link)) : NULL;
        if (!member || member->process.table_inode == link_facts(link)->table_inode)
            continue;
        member->process.table_inode = link_facts(link)->table_inode;
        member->process.table_bytes = sizeof(Table);
        process_refresh_status(&member->process);
    }
}

void measure_estimate(const Guard *guard, Job *job) {
    Live *live = job->live;
    MachineCounters machine = machine_counters(clock_now_s());
    Charge charge;
    bool has_charge = live->brake.cgroup >= 0 && cgroup_read_charge(live->brake.cgroup, &charge) >= 0;
    live->footprint = footprint_estimate(&live->tree, has_charge ? &charge : NULL, &machine);
    live->tree.last_scan.bytes = fmin(live->tree.last_scan.bytes, live->footprint.at_least);
    estimate_leave_out_searches(job);
    double bytes = live->footprint.at_least;
    job_memory(job)->ceiling = bytes + room_of_job(&guard->registry, job);
    live->measure->moved_t = live->row.memory == bytes ? live->measure->moved_t : live->row.t;
    live->row.memory = bytes;
    live->row.workers = live->footprint.workers;
    live->row.shared = fmin(live->footprint.shared, bytes);
    live->row.swapped = live->footprint.swapped;
}

bool measure_job(Guard *guard, Job *job, double now_s) {
    Live *live = job->live;
    pid_t first = live->tree.count > 0 ? live->tree.members[0].process.pid : 0;
    tree_refresh(&live->tree);
    discovery_update(guard, job, now_s);
    leave_out_tables(live);
    if (live->tree.count > 0 && live->tree.members[0].process.pid != first)
        job_touch(job); /* so that the store learns by which processes to find it again */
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
    usage_add(job, fmax(live->row.t - live->measure->counted_t, 0));
    live->measure->counted_t = live->row.t;
    estimate_update(job);
    /* The first scan of a job that was already running may find far more, and that would look like growth. */
    bool awaits_scan =
        live->measure->awaits_first_scan && live->footprint.at_most > MAX_SAMPLE_GAP * live->footprint.at_least;
    if (live->clock_s - live->measure->saved_s >= clamp(live->row.t / 2, MIN_SAVE_INTERVAL_S, MAX_SAVE_INTERVAL_S)) {
        live->measure->saved_s = live->clock_s;
        job_want_series_saved(job);
    }
    /* What a job frees on its way out says nothing about its leak. */
    bool due = running_t(live) >= live->measure->next_sample_t && !live->brake.held && !live->suspended &&
               job->record->state != JOB_ENDING && !awaits_scan;
    if (due && live->measure->samples++ % SAMPLES_PER_DESCRIPTOR_COUNT == 0)
        count_descriptors(live);
    Reading reading = row_to_reading(&live->row);
    if (!due) {
        monitor_poll(live->monitor, &reading);
        return;
    }
    Veto last_veto = memory->detector.assessment.veto;
    monitor_sample(live->monitor, &reading);
    Veto veto = memory->detector.assessment.veto;
    if (veto != last_veto && veto != VETO_NONE)
        log_debug("%s: its memory grows, but is not called a leak: %s", job->record->id, veto_name(veto));
    phases_sample(job, memory->detector.now.t);
    identify_sample_ranks(job, memory->detector.now.t);
    series_add(&live->series, &live->row);
    /* On a grid of the wall clock, so that all jobs are sampled in one wake-up. */
    double interval = interval_s(live), wait_s = interval - fmod(live->clock_s, interval);
    live->measure->next_sample_t = reading.t + (wait_s < interval / 2 ? wait_s + interval : wait_s);
}

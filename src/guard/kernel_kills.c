#include "guard/kernel_kills.h"

#include <math.h>

#include "base/clock.h"
#include "proc/machine.h"

/* Freeing a large victim's memory takes seconds, and only then is its exit seen. */
#define RECENT_S 10.0

typedef struct KernelKills {
    double count;          /* in its cgroup */
    uint64_t tree_changes; /* when that was read */
} KernelKills;

/* Whether the OOM killer has run anywhere on the machine in the last few seconds. */
static bool has_run_recently(void) {
    static double last_count = NAN, rose_s = -INFINITY;
    double count = machine_oom_kills(), now_s = clock_now_s();
    if (count > last_count)
        rose_s = now_s;
    last_count = count;
    return now_s - rose_s < RECENT_S;
}

void kernel_kills_start(Job *job) {
    Live *live = job->live;
    live->kernel_kills = must(calloc(1, sizeof(KernelKills)));
    if (live->brake.cgroup >= 0)
        live->kernel_kills->count = fmax(cgroup_oom_kills(live->brake.cgroup), 0);
    has_run_recently();
}

void kernel_kills_finish(Job *job) {
    free(job->live->kernel_kills);
}

bool kernel_kills_check(Job *job, bool is_alive) {
    Live *live = job->live;
    KernelKills *kills = live->kernel_kills;
    if (live->brake.cgroup < 0) {
        /* `run` learns how its command died, and tells us. Of a watched process we know only that it is gone. */
        if (!is_alive && job->record->state != JOB_ENDING && job->record->mode != MODE_RUN && has_run_recently()) {
            job->record->had_kernel_kill = true;
            job_event(job, EVENT_KERNEL_KILL, "ended just as the kernel's OOM killer ran, and was probably its victim");
        }
        return false;
    }
    if (live->tree.changes == kills->tree_changes && is_alive)
        return false;
    kills->tree_changes = live->tree.changes;
    double count = cgroup_oom_kills(live->brake.cgroup);
    if (!(count > kills->count))
        return false;
    kills->count = count;
    job->record->had_kernel_kill = true;
    job_event(job, EVENT_KERNEL_KILL, "lost a process to the kernel's OOM killer%s; it held %s at the last look",
              job->options.hard_limit ? ", under its hard limit" : "", size_phrase(job_memory(job)->used).text);
    return true;
}

void kernel_kills_explain_exit(Job *job) {
    Record *record = job->record;
    bool has_hard_limit =
        job->live ? job->options.hard_limit : record->figures.options && record->figures.options->hard_limit;
    if (!record->had_kernel_kill && has_run_recently()) {
        record->had_kernel_kill = true;
        job_event(job, EVENT_KERNEL_KILL, "was killed by the kernel's OOM killer, %s",
                  has_hard_limit ? "under its hard limit" : "and not by leakbrake");
    }
    if (record->had_kernel_kill)
        record->ended_by = has_hard_limit ? ended_by_reason(REASON_LIMIT) : ENDED_BY_KERNEL;
    job_touch(job);
}

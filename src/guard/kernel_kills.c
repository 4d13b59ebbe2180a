#include "guard/kernel_kills.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "guard/top.h"
#include "proc/machine.h"
#include "record/post_mortem.h"

/* Freeing a large victim's memory takes seconds, and only then is its exit seen. */
#define RECENT_S 10.0
/* The machine's count is read this often while a job runs, so that an old kill does not pass for a new one. */
#define POLL_S 4.0

typedef struct KernelKills {
    double count;          /* in its cgroup */
    uint64_t tree_changes; /* when that was read */
    bool has_seen_end;
    double named_s; /* when a worker was last named as a victim */
} KernelKills;

static struct { double count, read_s, rose_s; } machine = {NAN, -INFINITY, -INFINITY};

/* Whether the OOM killer has run anywhere on the machine in the last few seconds. */
static bool oom_killer_ran_recently(void) {
    double count = machine_oom_kills(), now_s = clock_now_s();
    if (count > machine.count && now_s - machine.read_s < POST_MORTEM_WINDOW_S)
        machine.rose_s = now_s;
    machine.count = count;
    machine.read_s = now_s;
    return now_s - machine.rose_s < RECENT_S;
}

void kernel_kills_start(Job *job) {
    Live *live = job->live;
    live->kernel_kills = must(calloc(1, sizeof(KernelKills)));
    if (live->brake.cgroup >= 0)
        live->kernel_kills->count = fmax(cgroup_oom_kills(live->brake.cgroup), 0);
    oom_killer_ran_recently();
}

void kernel_kills_finish(Job *job) {
    free(job->live->kernel_kills);
}

static bool has_hard_limit(const Job *job) {
    const OptionsInEffect *last = job->record->figures.options;
    return job->live ? job->options.hard_limit : last && last->hard_limit;
}

static void append_limit(Text *text, const Job *job) {
    const Pool *smallest = NULL;
    for (size_t i = 1; job->live && i < job->live->pool_count; i++)
        if (!smallest || job->live->pools[i]->supply.total < smallest->supply.total)
            smallest = job->live->pools[i];
    if (has_hard_limit(job))
        text_append(text, ", under its hard limit");
    else if (smallest && smallest->supply.total > 0)
        text_append(text, ", under the limit of %s of its %s", size_phrase(smallest->supply.total).text,
                    json_object_get(job->record->labels, "slurm_job") || strstr(smallest->cgroup.path, "slurm")
                        ? "Slurm allocation"
                        : "cgroup");
}

/* `what` is like "it was killed". */
static const char *note_kill(Job *job, const char *what) {
    Text text = {""};
    text_append(&text, "%s by the kernel's OOM killer", what);
    append_limit(&text, job);
    job->record->had_kernel_kill = true;
    if (job->live)
        top_keep_end(job);
    return incident_add(&job->record->incidents, INCIDENT_KERNEL_KILL, text.text)->text;
}

static bool is_noted(const Job *job, double seconds) {
    return incident_since(&job->record->incidents, INCIDENT_KERNEL_KILL, clock_unix_s() - seconds) != NULL;
}

/* Whether its own cgroup's count has risen since the last call. */
static bool has_lost_process(Live *live) {
    double before = live->kernel_kills->count;
    live->kernel_kills->count = fmax(cgroup_oom_kills(live->brake.cgroup), before);
    return live->kernel_kills->count > before;
}

bool kernel_kills_check(Job *job, bool is_alive) {
    Live *live = job->live;
    KernelKills *kills = live->kernel_kills;
    if (live->clock_s - machine.read_s > POLL_S)
        oom_killer_ran_recently();
    if (live->brake.cgroup < 0) {
        /* `run` learns how its command died, and tells us. Of a watched process we know only that it is gone. */
        if (!is_alive && !kills->has_seen_end && job->record->state != JOB_ENDING && job->record->mode != MODE_RUN &&
            oom_killer_ran_recently()) {
            note_kill(job, "it was probably killed");
            job_event(job, EVENT_KERNEL_KILL, "ended just as the kernel's OOM killer ran, and was probably its victim");
        }
        kills->has_seen_end = !is_alive;
        return false;
    }
    if (live->tree.changes == kills->tree_changes && is_alive)
        return false;
    kills->tree_changes = live->tree.changes;
    if (!has_lost_process(live))
        return false;
    if (!is_noted(job, RECENT_S))
        note_kill(job, is_alive ? "one of its processes was killed" : "it was killed");
    job_event(job, EVENT_KERNEL_KILL, "lost a process to the kernel's OOM killer%s; it held %s at the last look",
              job->options.hard_limit ? ", under its hard limit" : "", size_phrase(job_memory(job)->used).text);
    return true;
}

static bool has_own_count(const Job *job) {
    return job->live && job->live->brake.cgroup >= 0 && !isnan(cgroup_oom_kills(job->live->brake.cgroup));
}

/* A cgroup's own count is sure, and has its own event. Without one, a SIGKILL just as the OOM killer ran is taken for
 * its work. */
static bool was_victim(const Job *job) {
    if (is_noted(job, POST_MORTEM_WINDOW_S))
        return true;
    return has_own_count(job) ? cgroup_oom_kills(job->live->brake.cgroup) > job->live->kernel_kills->count
                              : oom_killer_ran_recently();
}

void kernel_kills_explain_exit(Job *job) {
    Record *record = job->record;
    bool is_of_earlier_release = record->had_kernel_kill && !is_noted(job, INFINITY);
    if (!is_of_earlier_release && !was_victim(job))
        return;
    if (!record->had_kernel_kill && !has_own_count(job))
        job_event(job, EVENT_KERNEL_KILL, "was killed by the kernel's OOM killer, %s",
                  has_hard_limit(job) ? "under its hard limit" : "and not by leakbrake");
    note_kill(job, "it was killed");
    record->ended_by = has_hard_limit(job) ? ended_by_reason(REASON_LIMIT) : ENDED_BY_KERNEL;
}

bool kernel_kills_explain_worker(Job *job, const char *worker) {
    KernelKills *kills = job->live->kernel_kills;
    if (!was_victim(job))
        return false;
    if (job->live->clock_s - kills->named_s < RECENT_S) /* the parent has gone on to kill the rest */
        return true;
    kills->named_s = job->live->clock_s;
    Text what = {""};
    text_append(&what, "%s was killed", worker);
    const char *text = note_kill(job, what.text);
    if (!has_own_count(job))
        job_event(job, EVENT_KERNEL_KILL, "has lost a process: %s", text);
    return true;
}

#include "guard/unregistered.h"

#include <math.h>
#include <string.h>

#include "base/background.h"
#include "base/file.h"
#include "guard/gpu_usage.h"
#include "proc/roots.h"

#define MIN_LISTING_GAP_S 0.25
#define WATCHFUL_RESERVES 6

#define PROCESS_LISTS 4

typedef struct Unregistered {
    ProcessList *process_lists[PROCESS_LISTS]; /* oldest first */
    double listing_free, listing_s;
    bool listing_running, wants_alert, alert_names_job;
    double short_available; /* when the alert was called for */
} Unregistered;

typedef struct ListingTask {
    Guard *guard;
    Pool *pool;
    bool for_alert;
    ProcessList *process_list;
} ListingTask;

static bool is_in_pool(const Pool *pool, pid_t pid) {
    AUTO_CLOSE int directory = pool->directory < 0 ? -1 : proc_open("%d", pid);
    return pool->directory < 0 || cgroup_has_process(&pool->cgroup, directory);
}

static bool is_registered(const Guard *guard, pid_t pid) {
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (tree_find(&job->live->tree, pid))
            return true;
    return false;
}

static bool append_fastest(Text *text, const Guard *guard, const Pool *pool, const ProcessList *now) {
    const ProcessList *earlier = NULL;
    for (size_t i = 0; i < PROCESS_LISTS && !earlier; i++)
        earlier = pool->unregistered->process_lists[i];
    const ListedProcess *fastest = NULL;
    double most = MIB;
    for (size_t i = 0; now && earlier && i < now->count; i++) {
        double growth = process_list_growth(earlier, &now->entries[i]);
        if (growth > most && !is_registered(guard, now->entries[i].pid) && is_in_pool(pool, now->entries[i].pid)) {
            fastest = &now->entries[i];
            most = growth;
        }
    }
    if (fastest)
        text_append(text, " The fastest-growing unregistered process is %s (PID %d): it has grown by %s to %s.",
                    fastest->name, fastest->pid, size_phrase(most).text, size_phrase(fastest->held).text);
    return fastest != NULL;
}

/* Unified memory is in no process's counters, so it passes for nobody's. Names the job that has taken most of late. */
static bool append_unified(Text *text, const Guard *guard, const Pool *pool) {
    const Job *taker = NULL;
    const Resource *taken = NULL;
    double most = pool->reserve / 2;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        for (size_t i = 0; i < job->live->monitor->gpu_count && pool->directory < 0; i++) {
            const Resource *gpu = job->live->monitor->gpus[i];
            /* One large allocation is over too soon to show as a rise. */
            double amount =
                fmax(detector_rise(&gpu->detector).amount, gpu->used > pool->supply.total / 2 ? pool->reserve : 0);
            if (gpu_usage_is_unified(job, i) && amount > most) {
                taker = job;
                taken = gpu;
                most = amount;
            }
        }
    }
    if (taker)
        text_append(text,
                    " %s (%s) holds %s of it through GPU %s. No job is ended for that without a limit: leakbrake set "
                    "%s --gpu-limit SIZE",
                    taker->record->name, taker->record->id, size_phrase(taken->used).text, taken->device.text,
                    taker->record->id);
    return taker != NULL;
}

static void append_unregistered(Text *text, const Guard *guard, const Pool *pool, const ProcessList *now) {
    /* If the shortage is already over, the kernel may have killed it, and then the previous list still knows it. */
    const ProcessList *latest = pool_is_at_reserve(pool) ? now : pool->unregistered->process_lists[PROCESS_LISTS - 1];
    text_append(text, " No registered job is to blame, so none is touched.");
    if (!append_fastest(text, guard, pool, latest) && !append_fastest(text, guard, pool, now))
        text_append(text, " No unregistered process is growing either.");
}

static Text describe_shortage(const Pool *pool) {
    Text text = {""};
    text_append(&text, "%s has only %s of %s free.", pool_name(pool),
                size_phrase(pool->unregistered->short_available).text, size_phrase(pool->supply.total).text);
    return text;
}

static void warn_jobs(Guard *guard, const Pool *pool, const char *message) {
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job_is_in_pool(job, pool))
            job_event(job, EVENT_WARNING, "is at risk: %s", message);
}

static void raise_alert(Guard *guard, Pool *pool, const ProcessList *now) {
    Text text = describe_shortage(pool);
    pool->unregistered->alert_names_job = append_unified(&text, guard, pool);
    if (!pool->unregistered->alert_names_job)
        append_unregistered(&text, guard, pool, now);
    pool->alert = alert_raise(&guard->registry.alerts, ALERT_RESERVE, text.text);
    guard->registry.alert_changes++;
    pool->unregistered->wants_alert = false;
    warn_jobs(guard, pool, text.text);
}

/* GPUs are read less often than the machine's memory, so the alert may come before the figure that explains it. */
static void name_job_in_alert(Guard *guard, Pool *pool) {
    Text text = describe_shortage(pool);
    pool->unregistered->alert_names_job = append_unified(&text, guard, pool);
    if (!pool->unregistered->alert_names_job)
        return;
    field_set_text(&pool->alert->message, text.text);
    guard->registry.alert_changes++;
    warn_jobs(guard, pool, text.text);
}

static void take_process_list(void *context) {
    ((ListingTask *)context)->process_list = process_list_take();
}

static void keep_process_list(void *context) {
    AUTO_FREE ListingTask *task = context;
    Pool *pool = task->pool;
    pool->unregistered->listing_running = false;
    if (task->for_alert && pool->unregistered->wants_alert)
        raise_alert(task->guard, pool, task->process_list);
    free(pool->unregistered->process_lists[0]);
    for (size_t i = 1; i < PROCESS_LISTS; i++)
        pool->unregistered->process_lists[i - 1] = pool->unregistered->process_lists[i];
    pool->unregistered->process_lists[PROCESS_LISTS - 1] = task->process_list;
}

void unregistered_watch(Guard *guard, Pool *pool, double now_s) {
    if (pool->alert && !pool->unregistered->alert_names_job)
        name_job_in_alert(guard, pool);
    /* One for each half reserve that goes, so that the oldest that is kept spans the last part of the fall. */
    bool first = pool->unregistered->listing_s == 0,
         watchful = pool->supply.available < WATCHFUL_RESERVES * pool->reserve;
    bool has_moved = fabs(pool->unregistered->listing_free - pool_free(pool)) > pool->reserve / 2;
    bool due = first || pool->unregistered->wants_alert ||
               (watchful && has_moved && now_s - pool->unregistered->listing_s > MIN_LISTING_GAP_S);
    if (!due || pool->unregistered->listing_running)
        return;
    ListingTask *task = must(malloc(sizeof *task));
    *task = (ListingTask){.guard = guard, .pool = pool, .for_alert = pool->unregistered->wants_alert};
    pool->unregistered->listing_s = now_s;
    pool->unregistered->listing_free = pool_free(pool);
    pool->unregistered->listing_running = true;
    static Lane lane;
    if (background_run_in(&lane, take_process_list, keep_process_list, task) < 0)
        keep_process_list(task);
}

bool unregistered_call_for_alert(Pool *pool) {
    Unregistered *state = pool->unregistered;
    if (pool->alert || state->wants_alert)
        return false;
    state->wants_alert = true;
    state->short_available = pool->supply.available;
    return true;
}

void unregistered_start(Pool *pool) {
    pool->unregistered = must(malloc(sizeof(Unregistered)));
    *pool->unregistered = (Unregistered){.listing_free = INFINITY};
}

bool unregistered_is_busy(const Pool *pool) {
    return pool->unregistered && pool->unregistered->listing_running;
}

void unregistered_finish(Pool *pool) {
    for (size_t i = 0; pool->unregistered && i < PROCESS_LISTS; i++)
        free(pool->unregistered->process_lists[i]);
    free(pool->unregistered);
}

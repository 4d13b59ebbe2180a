#include "guard/unregistered.h"

#include <math.h>
#include <string.h>

#include "base/background.h"
#include "base/file.h"
#include "guard/alerts.h"
#include "proc/roots.h"

#define MIN_LISTING_GAP_S 0.25
#define WATCHFUL_RESERVES 6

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
    for (size_t i = 0; i < POOL_PROCESS_LISTS && !earlier; i++)
        earlier = pool->process_lists[i];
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
            if (job->live->gpus.devices[i].is_unified && amount > most) {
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
                    job_name(taker), taker->id, size_phrase(taken->used).text, taken->device.text, taker->id);
    return taker != NULL;
}

static void append_unregistered(Text *text, const Guard *guard, const Pool *pool, const ProcessList *now) {
    /* If the shortage is already over, the kernel may have killed it, and then the previous list still knows it. */
    const ProcessList *latest = pool_is_at_reserve(pool) ? now : pool->process_lists[POOL_PROCESS_LISTS - 1];
    text_append(text, " No registered job is to blame, so none is touched.");
    if (!append_fastest(text, guard, pool, latest) && !append_fastest(text, guard, pool, now))
        text_append(text, " No unregistered process is growing either.");
}

static Text describe_shortage(const Pool *pool) {
    Text text = {""};
    text_append(&text, "%s has only %s of %s free.", pool_name(pool), size_phrase(pool->short_available).text,
                size_phrase(pool->supply.total).text);
    return text;
}

static void warn_jobs(Guard *guard, const Pool *pool, const char *message) {
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job_is_in_pool(job, pool))
            job_event(job, "warning", "is at risk: %s", message);
}

static void raise_alert(Guard *guard, Pool *pool, const ProcessList *now) {
    Text text = describe_shortage(pool);
    pool->alert_names_job = append_unified(&text, guard, pool);
    if (!pool->alert_names_job)
        append_unregistered(&text, guard, pool, now);
    pool->alert = alert_raise(guard->registry.alerts, NULL, "reserve", text.text);
    pool->wants_alert = false;
    warn_jobs(guard, pool, text.text);
}

/* GPUs are read less often than the machine's memory, so the alert may come before the figure that explains it. */
static void name_job_in_alert(Guard *guard, Pool *pool) {
    Text text = describe_shortage(pool);
    pool->alert_names_job = append_unified(&text, guard, pool);
    if (!pool->alert_names_job)
        return;
    json_object_set_new(pool->alert, "message", json_text(text.text));
    alert_changes++;
    warn_jobs(guard, pool, text.text);
}

static void take_process_list(void *context) {
    ((ListingTask *)context)->process_list = process_list_take();
}

static void keep_process_list(void *context) {
    AUTO_FREE ListingTask *task = context;
    Pool *pool = task->pool;
    pool->listing_running = false;
    if (task->for_alert && pool->wants_alert)
        raise_alert(task->guard, pool, task->process_list);
    free(pool->process_lists[0]);
    for (size_t i = 1; i < POOL_PROCESS_LISTS; i++)
        pool->process_lists[i - 1] = pool->process_lists[i];
    pool->process_lists[POOL_PROCESS_LISTS - 1] = task->process_list;
}

void unregistered_watch(Guard *guard, Pool *pool, double now_s) {
    if (pool->alert && !pool->alert_names_job)
        name_job_in_alert(guard, pool);
    /* One for each half reserve that goes, so that the oldest that is kept spans the last stretch of the fall. */
    bool first = pool->listing_s == 0, watchful = pool->supply.available < WATCHFUL_RESERVES * pool->reserve;
    bool has_moved = fabs(pool->listing_free - pool_free(pool)) > pool->reserve / 2;
    bool due = first || pool->wants_alert || (watchful && has_moved && now_s - pool->listing_s > MIN_LISTING_GAP_S);
    if (!due || pool->listing_running)
        return;
    ListingTask *task = must(malloc(sizeof *task));
    *task = (ListingTask){.guard = guard, .pool = pool, .for_alert = pool->wants_alert};
    pool->listing_s = now_s;
    pool->listing_free = pool_free(pool);
    pool->listing_running = true;
    static Lane lane;
    if (background_run_in(&lane, take_process_list, keep_process_list, task) < 0)
        keep_process_list(task);
}

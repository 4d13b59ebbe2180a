#include "guard/gpus.h"

#include <math.h>

#include "base/clock.h"

#define IDLE_INTERVAL_S 1.0
#define INTERVAL_S 0.5
#define HASTY_INTERVAL_S 0.1
#define HASTE_S 3.0
/* The share of its time that the GPU helper may spend in the driver. */
#define BUDGET 0.1
#define HASTY_BUDGET 0.5
/* An open NVML keeps the driver from being unloaded, and a GPU from being reset or repartitioned. */
#define LINGER_S 10.0

static GpuHelper helper;
static double wanted_until_s;
static double jobs_interval_s = INFINITY; /* that the jobs needed at the last round */
static bool is_hasty;

const GpuHelper *gpus_helper(void) {
    return &helper;
}

static void on_survey(void *context) {
    Guard *guard = context;
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job->live->monitor->gpu_count > 0 && !job->live->brake.held)
            job_look_at(job, 0);
}

void gpus_start(Guard *guard) {
    helper = (GpuHelper){.loop = guard->loop, .on_survey = on_survey, .context = guard};
}

void gpus_finish(void) {
    gpu_helper_finish(&helper);
}

void gpus_want(double seconds) {
    wanted_until_s = fmax(wanted_until_s, clock_now_s() + seconds);
}

static bool needs_haste(const Job *job) {
    const Monitor *monitor = job->live->monitor;
    for (size_t i = 0; i < monitor->gpu_count && job->record->state != JOB_PAUSED; i++) {
        const Resource *gpu = monitor->gpus[i];
        double room = gpu->limit - gpu->used;
        if (job->record->state == JOB_ENDING || (room > 0 && room < HASTE_S * pace_rate(&gpu->detector.pace, 1, 2)))
            return true;
    }
    return false;
}

static void follow_jobs(const Guard *guard) {
    jobs_interval_s = INFINITY;
    is_hasty = false;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        is_hasty = is_hasty || needs_haste(job);
        jobs_interval_s = fmin(jobs_interval_s, job->live->monitor->gpu_count > 0 ? INTERVAL_S : IDLE_INTERVAL_S);
    }
}

/* Infinite if no survey is needed. */
static double interval_s(void) {
    if (is_hasty)
        return fmax(HASTY_INTERVAL_S, helper.cost_s / HASTY_BUDGET);
    double interval =
        fmin(jobs_interval_s, !helper.latest || helper.answered_s < wanted_until_s ? IDLE_INTERVAL_S : INFINITY);
    return fmax(interval, fmin(helper.cost_s / BUDGET, 2 * fmax(helper.cost_s, IDLE_INTERVAL_S)));
}

double gpus_due_s(void) {
    if (helper.is_pointless || helper.asked_s > 0)
        return helper.is_pointless ? INFINITY : helper.deadline_s;
    double interval = interval_s();
    if (isinf(interval))
        return helper.socket ? helper.answered_s + LINGER_S : INFINITY;
    return fmax(helper.answered_s + interval, helper.retry_s);
}

static int by_number(const void *left, const void *right) {
    return *(const pid_t *)left - *(const pid_t *)right;
}

static void ask(Guard *guard) {
    AUTO_FREE pid_t *pids = must(malloc(GPU_HELPER_MAX_PIDS * sizeof *pids));
    size_t count = 0;
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        FOR_EACH_MEMBER (member, &job->live->tree)
            if (count < GPU_HELPER_MAX_PIDS)
                pids[count++] = member->process.pid;
    qsort(pids, count, sizeof *pids, by_number);
    gpu_helper_ask(&helper, pids, count);
}

void gpus_tend(Guard *guard, double now_s) {
    gpu_helper_check_deadline(&helper, now_s);
    if (!helper.is_pointless)
        follow_jobs(guard);
    if (gpus_due_s() > now_s)
        return;
    if (isinf(interval_s()))
        gpu_helper_dismiss(&helper);
    else
        ask(guard);
}

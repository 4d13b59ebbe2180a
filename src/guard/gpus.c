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
/* Tearing down a large context takes the driver a few seconds. */
#define RELEASE_S 8.0

static void on_survey(void *context) {
    Guard *guard = context;
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job->live->monitor->gpu_count > 0 && !job->live->brake.held)
            job->live->due_s = 0;
}

void gpus_start(Guard *guard) {
    guard->gpu_helper = (GpuHelper){.loop = guard->loop, .on_survey = on_survey, .context = guard};
}

void gpus_want(Guard *guard, double seconds) {
    guard->gpus_wanted_s = fmax(guard->gpus_wanted_s, clock_now_s() + seconds);
}

static bool needs_haste(const Job *job) {
    const Monitor *monitor = job->live->monitor;
    for (size_t i = 0; i < monitor->gpu_count && job->state != JOB_PAUSED; i++) {
        const Resource *gpu = monitor->gpus[i];
        double room = gpu->limit - gpu->used;
        if (job->state == JOB_ENDING || (room > 0 && room < HASTE_S * pace_rate(&gpu->detector.pace, 1, 2)))
            return true;
    }
    return false;
}

/* Infinite if no survey is needed. */
static double interval_s(const Guard *guard) {
    const GpuHelper *gpu_helper = &guard->gpu_helper;
    double interval = !gpu_helper->latest || gpu_helper->answered_s < guard->gpus_wanted_s ? IDLE_INTERVAL_S : INFINITY;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        if (needs_haste(job))
            return fmax(HASTY_INTERVAL_S, gpu_helper->cost_s / HASTY_BUDGET);
        interval = fmin(interval, job->live->monitor->gpu_count > 0 ? INTERVAL_S : IDLE_INTERVAL_S);
    }
    return fmax(interval, fmin(gpu_helper->cost_s / BUDGET, 2 * fmax(gpu_helper->cost_s, IDLE_INTERVAL_S)));
}

double gpus_due_s(const Guard *guard) {
    const GpuHelper *gpu_helper = &guard->gpu_helper;
    if (gpu_helper->is_pointless || gpu_helper->asked_s > 0)
        return gpu_helper->is_pointless ? INFINITY : gpu_helper->deadline_s;
    double interval = interval_s(guard);
    if (isinf(interval))
        return gpu_helper->socket ? gpu_helper->answered_s + LINGER_S : INFINITY;
    return fmax(gpu_helper->answered_s + interval, gpu_helper->retry_s);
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
    gpu_helper_ask(&guard->gpu_helper, pids, count);
}

void gpus_tend(Guard *guard, double now_s) {
    gpu_helper_check_deadline(&guard->gpu_helper, now_s);
    if (gpus_due_s(guard) > now_s)
        return;
    if (isinf(interval_s(guard)))
        gpu_helper_dismiss(&guard->gpu_helper);
    else
        ask(guard);
}

/* What a job leaves behind belongs to no living process. NAN if that cannot be told. */
static double unreleased(const Job *job, const Survey *survey, size_t place) {
    const Gpu *gpu = survey ? survey_find(survey, job->live->monitor->gpus[place]->device.text) : NULL;
    double held = job->live->gpus.devices[place].held_before;
    if (!(held > 0) || isnan(job->live->gpus.devices[place].ownerless_before))
        return 0;
    double left = gpu ? gpu->ownerless - job->live->gpus.devices[place].ownerless_before : NAN;
    return left < held / 4 ? 0 : left > held ? held : left;
}

bool gpus_await_release(Guard *guard, Job *job, double now_s) {
    Live *live = job->live;
    if (job->state != JOB_ENDING || live->monitor->gpu_count == 0)
        return false;
    if (live->gpus.gone_s == 0)
        live->gpus.gone_s = now_s;
    const Survey *survey =
        guard->gpu_helper.answered_s - guard->gpu_helper.cost_s > live->gpus.gone_s ? guard->gpu_helper.latest : NULL;
    double sum = 0;
    for (size_t i = 0; i < live->monitor->gpu_count; i++)
        sum += unreleased(job, survey, i);
    if (sum != 0 && now_s - live->gpus.gone_s < RELEASE_S)
        return true;
    job_set_fact(job, "gpu_unreleased_bytes", json_whole(sum));
    for (size_t i = 0; i < live->monitor->gpu_count; i++) {
        const char *device = live->monitor->gpus[i]->device.text;
        double left = unreleased(job, survey, i);
        if (isnan(left))
            job_event(job, "warning", "has ended, but whether its memory on GPU %s came back cannot be read", device);
        else if (left > 0)
            job_event(job, "gpu_unreleased",
                      "has ended, but %s of its memory on GPU %s has not come back; look for a process that still has "
                      "the device open: fuser -v /dev/nvidia* /dev/dri/*",
                      size_phrase(left).text, device);
    }
    return false;
}

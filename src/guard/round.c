#include "guard/round.h"

#include <math.h>

#include "base/clock.h"
#include "guard/gpus.h"
#include "guard/look.h"
#include "guard/reserve.h"
#include "proc/machine.h"

#define BUDGET_OF_A_USER 0.25
#define MAX_NEGLECT_S 10.0

void round_start(Guard *guard) {
    guard->active_s = clock_now_s();
    guard->oom_kills = machine_oom_kills();
    guard->oom_killed_s = guard->trimmed_s = -INFINITY;
    gpus_start(guard);
}

/* A user whose jobs take more than their share of the loop has them looked at less often. Nobody else's wait. */
static void look_within_budget(Guard *guard, Job *job) {
    Account *account = job->account;
    double start_s = account->is_exempt ? 0 : clock_now_s(),
           wait_s = account->is_exempt ? 0 : token_bucket_wait_s(&account->cpu, start_s);
    if (wait_s > 0 && !job->live->brake.held && start_s - job->live->clock_s < MAX_NEGLECT_S) {
        job->live->due_s = start_s + fmin(wait_s, MAX_NEGLECT_S);
        return;
    }
    look_at_job(guard, job);
    if (!account->is_exempt)
        token_bucket_spend(&account->cpu, (clock_now_s() - start_s) / BUDGET_OF_A_USER, start_s);
}

void round_run(Guard *guard, double now_s) {
    for (Pool *pool = guard->registry.pools; pool; pool = pool->next)
        if (pool->due_s <= now_s)
            registry_refresh_pool(&guard->registry, pool);
    size_t live_jobs = 0;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        live_jobs++;
        guard->active_s = fmax(guard->active_s, now_s);
        if (job->live->due_s <= now_s)
            look_within_budget(guard, job);
    }
    guard->live_jobs = live_jobs;
    for (Pool *pool = guard->registry.pools; pool; pool = pool->next)
        if (pool->due_s <= now_s)
            reserve_watch(guard, pool, now_s);
    gpus_tend(guard, now_s);
}

double round_due_s(const Guard *guard) {
    double due_s = gpus_due_s(guard);
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        due_s = fmin(due_s, job->live->due_s);
    for (const Pool *pool = guard->registry.pools; pool; pool = pool->next)
        if (pool->users > 0 || pool->alert)
            due_s = fmin(due_s, pool->due_s);
    return due_s;
}

void round_finish(Guard *guard) {
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job->state != JOB_PAUSED)
            brake_release(&job->live->brake);
    gpu_helper_finish(&guard->gpu_helper);
}

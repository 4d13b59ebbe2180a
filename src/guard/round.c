#include "guard/round.h"

#include <math.h>

#include "base/clock.h"
#include "diagnose/reader.h"
#include "guard/gpus.h"
#include "guard/live.h"
#include "guard/look.h"
#include "guard/reserve.h"
#include "guard/symbols.h"

#define BUDGET_OF_A_USER 0.25
#define MAX_NEGLECT_S 10.0

static double next_look_s = INFINITY, next_pool_s = INFINITY;

static void on_growth(uint64_t key, const TableGrowth *growth, void *registry) {
    Job *job = registry_find_key(registry, key);
    if (job && job->live)
        symbols_take_growth(job, growth);
}

static void on_held(uint64_t key, int64_t number, const Held *held, void *registry) {
    Job *job = registry_find_key(registry, key);
    if (job && job->live)
        symbols_take_held(job, number, held);
}

void round_start(Guard *guard) {
    gpus_start(guard);
    reader_start(guard->loop, (ReaderHandlers){on_growth, on_held}, &guard->registry);
}

/* A user whose jobs take more than their share of the loop has them looked at less often. Nobody else's wait. */
static void look_within_budget(Guard *guard, Job *job) {
    Account *account = job->account;
    double start_s = account->is_exempt ? 0 : clock_now_s(),
           wait_s = account->is_exempt ? 0 : token_bucket_wait_s(&account->cpu, start_s);
    if (wait_s > 0 && !job->live->brake.held && !look_is_requested(job) &&
        start_s - job->live->clock_s < MAX_NEGLECT_S) {
        job_look_at(job, start_s + fmin(wait_s, MAX_NEGLECT_S));
        return;
    }
    if (!look_at_job(guard, job))
        live_retire(guard, job);
    if (!account->is_exempt)
        token_bucket_spend(&account->cpu, (clock_now_s() - start_s) / BUDGET_OF_A_USER, start_s);
}

void round_run(Guard *guard, double now_s) {
    Registry *registry = &guard->registry;
    for (Pool *pool = registry->pools; pool; pool = pool->next)
        if (pool->due_s <= now_s)
            registry_refresh_pool(registry, pool);
    job_take_earliest_look_s();
    next_look_s = INFINITY;
    FOR_EACH_LIVE_JOB (job, registry) {
        if (job->live->due_s <= now_s)
            look_within_budget(guard, job);
        if (job->live)
            next_look_s = fmin(next_look_s, job->live->due_s);
    }
    for (Pool *pool = registry->pools; pool; pool = pool->next)
        if (pool->due_s <= now_s)
            reserve_watch(guard, pool, now_s);
    reserve_drop_unused_pools(registry);
    gpus_tend(guard, now_s);
    next_pool_s = INFINITY;
    for (const Pool *pool = registry->pools; pool; pool = pool->next)
        if (pool->users > 0 || pool->alert)
            next_pool_s = fmin(next_pool_s, pool->due_s);
}

double round_due_s(void) {
    next_look_s = fmin(next_look_s, job_take_earliest_look_s());
    return fmin(fmin(next_look_s, next_pool_s), gpus_due_s());
}

void round_stop(Guard *guard) {
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job->record->state != JOB_PAUSED)
            brake_release(&job->live->brake);
    gpus_finish();
    reader_finish();
}

void round_finish(Guard *guard) {
    for (Pool *pool = guard->registry.pools; pool; pool = pool->next)
        reserve_finish(pool);
}

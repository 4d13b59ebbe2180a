#include "guard/reserve.h"

#include <math.h>

#include "guard/enforce.h"
#include "guard/live.h"
#include "guard/look.h"
#include "guard/suspects.h"
#include "guard/unregistered.h"

#define SAMPLE_INTERVAL_S 0.5
/* A killed job's memory is back within this, unless it is stuck in the kernel, and then we must not wait for it. */
#define RECLAIM_S 3.0
#define OTHERS_MEMORY_S 10.0

typedef struct ReserveWatch {
    double sampled_s, judged_s, judged_free;
    double others_rose_s;
} ReserveWatch;

static void follow_others(const Guard *guard, Pool *pool, double now_s) {
    const Supply *supply = &pool->supply;
    Sample sample = {.t = now_s, .value = supply->total - supply->available + supply->swap_used};
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job_is_in_pool(job, pool) && !job_is_nested_in(job, pool))
            sample.value -= job->live->footprint.bytes;
    if (now_s - pool->reserve_watch->sampled_s >= 0.9 * SAMPLE_INTERVAL_S) {
        pool->reserve_watch->sampled_s = now_s;
        detector_sample(pool->others, &sample, INFINITY);
    } else {
        detector_poll(pool->others, &sample, INFINITY);
    }
}

static bool awaits_victim(const Guard *guard, const Pool *pool, double now_s) {
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        const Ladder *ladder = &job->live->ladder;
        bool for_us = ladder->end_reason == REASON_RESERVE || ladder->stage == STAGE_KILLED;
        if (job->record->state == JOB_ENDING && for_us && job_is_in_pool(job, pool) &&
            (ladder->stage != STAGE_KILLED || now_s - ladder->since_t < RECLAIM_S))
            return true;
    }
    return false;
}

/* Free memory stops falling at zero, and the others' growth is then hidden, so it is remembered for a while. */
static void remember_others(Pool *pool, double now_s) {
    double rise = detector_rise(pool->others).amount;
    if (rise >= pool->others_rise || pool->supply.available < pool->reserve / 8)
        pool->reserve_watch->others_rose_s = now_s;
    pool->others_rise =
        now_s - pool->reserve_watch->others_rose_s < OTHERS_MEMORY_S ? fmax(rise, pool->others_rise) : rise;
}

static void blame_job(Guard *guard, Job *job, const Blame *blame) {
    enforce_set_blame(job, blame);
    if (look_at_job(guard, job))
        enforce_set_blame(job, NULL);
    else
        live_retire(guard, job);
}

static void judge(Guard *guard, Pool *pool) {
    AUTO_FREE Suspect *suspects = must(calloc(pool->users + 1, sizeof *suspects));
    size_t count = suspects_list(guard, pool, suspects);
    size_t guilty = culprit_choose(suspects, count, pool->reserve);
    bool is_new = false;
    for (size_t i = 0; i < count; i++)
        is_new = is_new || (suspects[i].is_guilty && !((Job *)suspects[i].job)->live->ladder.limit_answered);
    if (is_new)
        suspects_log(pool, suspects, count);
    for (size_t i = 0; i < count; i++)
        if (suspects[i].is_guilty)
            blame_job(guard, suspects[i].job, &(Blame){pool, guilty});
    if (guilty == 0 && unregistered_call_for_alert(pool))
        suspects_log(pool, suspects, count);
}

void reserve_watch(Guard *guard, Pool *pool, double now_s) {
    if (!pool->reserve_watch) {
        pool->reserve_watch = must(calloc(1, sizeof(ReserveWatch)));
        unregistered_start(pool);
    }
    double next_sample_s = SAMPLE_INTERVAL_S - fmod(now_s, SAMPLE_INTERVAL_S);
    pool->due_s = now_s + next_sample_s;
    if (!pool->readable || pool->users == 0) {
        registry_close_alert(&guard->registry, pool, ALERT_ENDED);
        return;
    }
    pool->due_s = now_s + fmin(next_sample_s, ladder_poll_interval(pool_room(pool), 0));
    bool has_changed = pool->reserve_watch->judged_free - pool_free(pool) > pool->reserve / 32 ||
                       now_s - pool->reserve_watch->judged_s >= SAMPLE_INTERVAL_S;
    bool judging = pool_is_at_reserve(pool) && has_changed && !awaits_victim(guard, pool, now_s);
    if (judging) {
        FOR_EACH_LIVE_JOB (job, &guard->registry)
            if (job_is_in_pool(job, pool) && job->live->clock_s < now_s && !look_at_job(guard, job))
                live_retire(guard, job);
        registry_refresh_pool(&guard->registry, pool); /* a job may have just ended */
    }
    if (!pool->readable)
        return;
    follow_others(guard, pool, now_s);
    if (judging && pool_is_at_reserve(pool)) {
        pool->reserve_watch->judged_s = now_s;
        pool->reserve_watch->judged_free = pool_free(pool);
        remember_others(pool, now_s);
        judge(guard, pool);
    }
    if (pool->supply.available > 1.5 * pool->reserve && !pool_is_at_reserve(pool)) {
        pool->others_rise = 0;
        registry_close_alert(&guard->registry, pool, ALERT_RESOLVED);
    }
    unregistered_watch(guard, pool, now_s);
}

void reserve_drop_unused_pools(Registry *registry) {
    for (Pool **link = &registry->pools, *pool; (pool = *link);) {
        if (pool == registry->pools || pool->users > 0 || pool->alert || unregistered_is_busy(pool)) {
            link = &pool->next;
        } else {
            *link = pool->next;
            reserve_finish(pool);
            pool_destroy(pool);
        }
    }
}

void reserve_finish(Pool *pool) {
    unregistered_finish(pool);
    free(pool->reserve_watch);
}

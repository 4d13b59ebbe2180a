#include "guard/reserve.h"

#include <math.h>

#include "guard/alerts.h"
#include "guard/look.h"
#include "guard/suspects.h"
#include "guard/unregistered.h"

#define SAMPLE_INTERVAL_S 0.5
/* A killed job's memory is back within this, unless it is stuck in the kernel, and then we must not wait for it. */
#define RECLAIM_S 3.0
#define OTHERS_MEMORY_S 10.0

static void follow_others(const Guard *guard, Pool *pool, double now_s) {
    const Supply *supply = &pool->supply;
    Sample sample = {.t = now_s, .value = supply->total - supply->available + supply->swap_used};
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job_is_in_pool(job, pool) && !job_is_nested_in(job, pool))
            sample.value -= job->live->footprint.bytes;
    if (now_s - pool->sampled_s >= 0.9 * SAMPLE_INTERVAL_S) {
        pool->sampled_s = now_s;
        detector_sample(pool->others, &sample, INFINITY);
    } else {
        detector_poll(pool->others, &sample, INFINITY);
    }
}

static bool awaits_victim(const Guard *guard, const Pool *pool, double now_s) {
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        const Ladder *ladder = &job->live->ladder;
        bool for_us = ladder->end_reason == REASON_RESERVE || ladder->stage == STAGE_KILLED;
        if (job->state == JOB_ENDING && for_us && job_is_in_pool(job, pool) &&
            (ladder->stage != STAGE_KILLED || now_s - ladder->since_t < RECLAIM_S))
            return true;
    }
    return false;
}

/* Free memory stops falling at zero, and the others' growth is then hidden, so it is remembered for a while. */
static void remember_others(Pool *pool, double now_s) {
    double rise = detector_rise(pool->others).amount;
    if (rise >= pool->others_rise || pool->supply.available < pool->reserve / 8)
        pool->others_rose_s = now_s;
    pool->others_rise = now_s - pool->others_rose_s < OTHERS_MEMORY_S ? fmax(rise, pool->others_rise) : rise;
}

static void blame(Guard *guard, Job *job, const Pool *pool) {
    job->live->blamed_by = pool;
    job->live->slice_end_s = 0; /* no waiting out a throttle's slice */
    look_at_job(guard, job);
    if (job->live)
        job->live->blamed_by = NULL;
}

static void judge(Guard *guard, Pool *pool) {
    AUTO_FREE Suspect *suspects = must(calloc(pool->users + 1, sizeof *suspects));
    size_t count = suspects_list(guard, pool, suspects);
    size_t guilty = culprit_choose(suspects, count, pool->reserve);
    bool is_news = false;
    for (size_t i = 0; i < count; i++)
        is_news = is_news || (suspects[i].is_guilty && !((Job *)suspects[i].job)->live->ladder.limit_answered);
    if (is_news)
        suspects_log(pool, suspects, count);
    pool->guilty_jobs = guilty;
    for (size_t i = 0; i < count; i++)
        if (suspects[i].is_guilty)
            blame(guard, suspects[i].job, pool);
    if (guilty == 0 && !pool->alert && !pool->wants_alert) {
        suspects_log(pool, suspects, count);
        pool->wants_alert = true;
        pool->short_available = pool->supply.available;
    }
}

void reserve_watch(Guard *guard, Pool *pool, double now_s) {
    double next_sample_s = SAMPLE_INTERVAL_S - fmod(now_s, SAMPLE_INTERVAL_S);
    pool->due_s = now_s + next_sample_s;
    if (!pool->readable || pool->users == 0) {
        alert_close(&pool->alert, "ended");
        return;
    }
    pool->due_s = now_s + fmin(next_sample_s, ladder_poll_interval(pool_room(pool), 0));
    bool has_changed =
        pool->judged_free - pool_free(pool) > pool->reserve / 32 || now_s - pool->judged_s >= SAMPLE_INTERVAL_S;
    bool judging = pool_is_at_reserve(pool) && has_changed && !awaits_victim(guard, pool, now_s);
    if (judging) {
        FOR_EACH_LIVE_JOB (job, &guard->registry)
            if (job_is_in_pool(job, pool) && job->live->clock_s < now_s)
                look_at_job(guard, job);
        registry_refresh_pool(&guard->registry, pool); /* a job may have just ended */
    }
    if (!pool->readable)
        return;
    follow_others(guard, pool, now_s);
    if (judging && pool_is_at_reserve(pool)) {
        pool->judged_s = now_s;
        pool->judged_free = pool_free(pool);
        remember_others(pool, now_s);
        judge(guard, pool);
    }
    if (pool->supply.available > 1.5 * pool->reserve && !pool_is_at_reserve(pool)) {
        pool->others_rise = 0;
        alert_close(&pool->alert, "resolved");
    }
    unregistered_watch(guard, pool, now_s);
}

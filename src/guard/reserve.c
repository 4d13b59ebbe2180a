#include "guard/reserve.h"

#include <math.h>

#include "base/log.h"
#include "guard/alerts.h"
#include "guard/unregistered.h"

#define SAMPLE_INTERVAL_S 0.5
/* A killed job's memory is back within this, unless it is stuck in the kernel, and then we must not wait for it. */
#define RECLAIM_S 3.0
#define OTHERS_MEMORY_S 10.0
#define MAX_SUSPECTS_LOGGED 5

static bool is_nested(const Job *job, const Pool *pool) {
    return job->live->parent && job_is_in_pool(job->live->parent, pool);
}

static void follow_others(const Guard *guard, Pool *pool, double now_s) {
    const Supply *supply = &pool->supply;
    Sample sample = {.t = now_s, .value = supply->total - supply->available + supply->swap_used};
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job_is_in_pool(job, pool) && !is_nested(job, pool))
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

static size_t list_suspects(const Guard *guard, const Pool *pool, Suspect *suspects) {
    size_t count = 0;
    suspects[count++] = (Suspect){.rise = {.amount = fmax(detector_rise(pool->others).amount, pool->others_rise)},
                                  .used = pool->others->now.value};
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        const Resource *memory = job_memory(job);
        /* One that stands still cannot be growing, whatever its last samples say. */
        bool stands_still =
            job->state == JOB_PAUSED || job->live->suspended || json_get_number(job->facts, "survivors") > 0;
        if (job_is_in_pool(job, pool) && !stands_still && !isnan(memory->used))
            suspects[count++] = (Suspect){.job = job,
                                          .rise = detector_rise(&memory->detector),
                                          .used = memory->used,
                                          .nested = is_nested(job, pool)};
    }
    for (size_t inner = 1; inner < count; inner++)
        for (size_t outer = 1; suspects[inner].nested && outer < count; outer++)
            suspects[outer].encloses |= suspects[outer].job == ((Job *)suspects[inner].job)->live->parent;
    return count;
}

static void log_suspects(const Pool *pool, const Suspect *suspects, size_t count) {
    log_line("%s is at its reserve, with %s free; the candidates, by recent growth:", pool_name(pool),
             size_phrase(pool->supply.available).text);
    for (size_t i = 0; i < count && i < MAX_SUSPECTS_LOGGED; i++) {
        const Job *job = suspects[i].job;
        log_line("  %zu. %s %s: grew by %s, holds %s", i + 1, job ? job->id : "all",
                 job ? job_name(job) : "unregistered processes", size_phrase(suspects[i].rise.amount).text,
                 size_phrase(suspects[i].used).text);
    }
}

bool reserve_is_drained_by(const Guard *guard, const Job *job) {
    const Pool *pool = job_tightest_pool(job);
    if (!pool->others)
        return false;
    AUTO_FREE Suspect *suspects = must(calloc(pool->users + 1, sizeof *suspects));
    size_t count = list_suspects(guard, pool, suspects);
    culprit_choose(suspects, count, pool->reserve);
    for (size_t i = 0; i < count; i++)
        if (suspects[i].job == job)
            return suspects[i].is_guilty;
    return false;
}

static void blame(Guard *guard, Job *job, const Pool *pool) {
    job->live->blamed_by = pool;
    job->live->slice_end_s = 0; /* no waiting out a throttle's slice */
    guard_step(guard, job);
    if (job->live)
        job->live->blamed_by = NULL;
}

static void judge(Guard *guard, Pool *pool) {
    AUTO_FREE Suspect *suspects = must(calloc(pool->users + 1, sizeof *suspects));
    size_t count = list_suspects(guard, pool, suspects);
    size_t guilty = culprit_choose(suspects, count, pool->reserve);
    bool is_news = false;
    for (size_t i = 0; i < count; i++)
        is_news = is_news || (suspects[i].is_guilty && !((Job *)suspects[i].job)->live->ladder.limit_answered);
    if (is_news)
        log_suspects(pool, suspects, count);
    pool->guilty_jobs = guilty;
    for (size_t i = 0; i < count; i++)
        if (suspects[i].is_guilty)
            blame(guard, suspects[i].job, pool);
    if (guilty == 0 && !pool->alert && !pool->wants_alert) {
        log_suspects(pool, suspects, count);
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
                guard_step(guard, job);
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

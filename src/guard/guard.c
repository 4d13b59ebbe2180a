#include "guard/guard.h"

#include <math.h>

#include "base/clock.h"
#include "control/adoption.h"
#include "control/archive.h"
#include "control/publish.h"
#include "control/views.h"
#include "guard/alerts.h"
#include "guard/enforce.h"
#include "guard/gpu_usage.h"
#include "guard/gpus.h"
#include "guard/identify.h"
#include "guard/measure.h"
#include "guard/reserve.h"
#include "guard/scans.h"
#include "proc/machine.h"

/* Freeing a large victim's memory takes seconds, and only then is its exit seen. */
#define OOM_KILL_ECHO_S 10.0
#define RELEASE_POLL_S 0.1
#define BUDGET_OF_A_USER 0.25
#define MAX_NEGLECT_S 10.0
#define TRIM_INTERVAL_S 60.0
/* The timer comes before all else, so a round that outlasts the wait for the next would shut callers out for good. */
#define REST_SHARE 0.25
#define MAX_REST_S 0.005

int guard_set_timer(sd_event_source *timer, double due_s) {
    if (isinf(due_s))
        return sd_event_source_set_enabled(timer, SD_EVENT_OFF);
    int r = sd_event_source_set_time(timer, clock_to_timer_us(due_s));
    return r < 0 ? r : sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

bool guard_saw_oom_kill(Guard *guard) {
    double kills = machine_oom_kills(), now_s = clock_now_s();
    if (kills > guard->oom_kills)
        guard->oom_killed_s = now_s;
    guard->oom_kills = kills;
    return now_s - guard->oom_killed_s < OOM_KILL_ECHO_S;
}

void guard_retire(Guard *guard, Job *job) {
    Live *live = job->live;
    brake_release(&live->brake);
    alerts_end(job);
    job_set_state(job, JOB_FINISHED);
    job_set_fact(job, "finished_unix_s", json_figure(clock_unix_s()));
    json_t *last = view_job(job);
    json_object_set_new(last, "processes", json_integer(0));
    json_object_set_new(last, "members", json_array());
    json_object_set_new(last, "probe_asked", json_false());
    json_object_set_new(last, "spark", view_spark(job));
    json_decref(job->facts);
    job->facts = last;
    job->csv = series_to_csv(&live->series, live->monitor, SERIES_WHOLE);
    registry_unplace(&guard->registry, job);
    job_drop_live(job);
    guard->trimmed_s = -INFINITY;
}

void guard_step(Guard *guard, Job *job) {
    double now_s = clock_now_s();
    job_advance_clock(job, now_s);
    if (enforce_keeps_holding(job, now_s))
        return;
    /* What is left of its owner's quota. */
    double room =
        (double)guard->config->processes_per_user - (double)(job->account->processes - job->live->booked_processes);
    job->live->tree.most = (size_t)clamp(room, 1, TREE_MAX_MEMBERS);
    bool alive = measure_job(guard, job, now_s);
    job_book_processes(job, job->live->tree.count);
    enforce_note_kernel_kills(guard, job, alive);
    if (!alive) {
        job->live->due_s = now_s + RELEASE_POLL_S;
        if (!gpus_await_release(guard, job, now_s))
            guard_retire(guard, job);
        return;
    }
    gpu_usage_measure(job, &guard->gpu_helper, now_s);
    series_share_room(&job->live->series, guard->live_jobs);
    measure_feed(job);
    enforce_policy(guard, job, false);
    scans_plan(guard, job, now_s);
    identify_members(guard, job);
}

/* A user whose jobs take more than their share of the loop has them looked at less often. Nobody else's wait. */
static void step_within_budget(Guard *guard, Job *job) {
    Account *account = job->account;
    double start_s = account->is_exempt ? 0 : clock_now_s(),
           wait_s = account->is_exempt ? 0 : allowance_wait_s(&account->cpu, start_s);
    if (wait_s > 0 && !job->live->brake.held && start_s - job->live->clock_s < MAX_NEGLECT_S) {
        job->live->due_s = start_s + fmin(wait_s, MAX_NEGLECT_S);
        return;
    }
    guard_step(guard, job);
    if (!account->is_exempt)
        allowance_spend(&account->cpu, (clock_now_s() - start_s) / BUDGET_OF_A_USER, start_s);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context) {
    Guard *guard = context;
    double now_s = clock_now_s();
    for (Pool *pool = guard->registry.pools; pool; pool = pool->next)
        if (pool->due_s <= now_s)
            registry_refresh_pool(&guard->registry, pool);
    size_t live_jobs = 0;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        live_jobs++;
        guard->active_s = fmax(guard->active_s, now_s);
        if (job->live->due_s <= now_s)
            step_within_budget(guard, job);
    }
    guard->live_jobs = live_jobs;
    for (Pool *pool = guard->registry.pools; pool; pool = pool->next)
        if (pool->due_s <= now_s)
            reserve_watch(guard, pool, now_s);
    gpus_tend(guard, now_s);
    adoption_tend(guard, now_s);
    double end_s = clock_now_s();
    guard->rests_until_s = end_s + fmin(REST_SHARE * (end_s - now_s), MAX_REST_S);
    if (guard->idle_exit_s > 0 && now_s >= guard->active_s + guard->idle_exit_s)
        return sd_event_exit(guard->loop, 0);
    return 0;
}

/* Runs after every event, so whatever changes a job need only set the time at which it is due. */
static int on_any_event(UNUSED sd_event_source *source, void *context) {
    Guard *guard = context;
    double due_s = guard->idle_exit_s > 0 ? guard->active_s + guard->idle_exit_s : INFINITY;
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        due_s = fmin(due_s, job->live->due_s);
    for (const Pool *pool = guard->registry.pools; pool; pool = pool->next)
        if (pool->users > 0 || pool->alert)
            due_s = fmin(due_s, pool->due_s);
    news_publish(guard);
    if (clock_now_s() - guard->trimmed_s > TRIM_INTERVAL_S) {
        guard->trimmed_s = clock_now_s();
        registry_trim(&guard->registry, (size_t)guard->config->keep_jobs, guard->config->keep_time_s);
    }
    archive_save(guard);
    if (guard->archive.failing && !guard->archive.writing && guard->archive.retry_s > clock_now_s())
        due_s = fmin(due_s, guard->archive.retry_s);
    due_s = fmin(fmin(due_s, guard->news.due_s), fmin(gpus_due_s(guard), adoption_due_s(guard)));
    return guard_set_timer(guard->timer, fmax(due_s, guard->rests_until_s));
}

int guard_start(Guard *guard) {
    guard->active_s = clock_now_s();
    guard->oom_kills = machine_oom_kills();
    guard->oom_killed_s = guard->trimmed_s = -INFINITY;
    gpus_start(guard);
    int r = sd_event_add_time(guard->loop, &guard->timer, CLOCK_MONOTONIC, 0, 1, on_timer, guard);
    if (r >= 0) /* callers, however many, come second */
        r = sd_event_source_set_priority(guard->timer, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = sd_event_add_post(guard->loop, &guard->planner, on_any_event, guard);
    if (r >= 0)
        r = sd_event_source_set_priority(guard->planner, SD_EVENT_PRIORITY_IMPORTANT - 1);
    return r;
}

void guard_finish(Guard *guard) {
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (job->state != JOB_PAUSED)
            brake_release(&job->live->brake);
    gpu_helper_finish(&guard->gpu_helper);
    news_publish(guard);
    news_deliver_rest(guard);
    archive_close(guard);
    news_finish(guard);
    registry_finish(&guard->registry);
    sd_event_source_unref(guard->timer);
    sd_event_source_unref(guard->planner);
    config_destroy(&guard->config);
}

#include "daemon/loop.h"

#include <math.h>

#include "base/clock.h"
#include "base/timer.h"
#include "control/adoption.h"
#include "control/archive.h"
#include "control/exchange.h"
#include "control/publish.h"
#include "guard/round.h"

#define TRIM_INTERVAL_S 60.0
/* The timer comes before all else, so a round that outlasts the wait for the next would shut callers out for good. */
#define REST_SHARE 0.25
#define MAX_REST_S 0.005

static sd_event_source *timer, *planner;
static double rests_until_s;

static double idle_exit_due_s(const Guard *guard) {
    return guard->idle_exit_s > 0 ? guard->active_s + guard->idle_exit_s : INFINITY;
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context) {
    Guard *guard = context;
    double now_s = clock_now_s();
    round_run(guard, now_s);
    adoption_tend(guard, now_s);
    double end_s = clock_now_s();
    rests_until_s = end_s + fmin(REST_SHARE * (end_s - now_s), MAX_REST_S);
    return now_s >= idle_exit_due_s(guard) ? sd_event_exit(guard->loop, 0) : 0;
}

/* Runs after every event, so whatever changes a job need only set the time at which it is due. */
static int on_any_event(UNUSED sd_event_source *source, void *context) {
    Guard *guard = context;
    double due_s = publish_changes(&guard->registry);
    if (clock_now_s() - guard->trimmed_s > TRIM_INTERVAL_S) {
        guard->trimmed_s = clock_now_s();
        registry_trim(&guard->registry, (size_t)guard->config->keep_jobs, guard->config->keep_time_s);
    }
    archive_save(&guard->registry);
    exchanges_wake();
    due_s = fmin(due_s, fmin(archive_due_s(), adoption_due_s(guard)));
    due_s = fmin(due_s, fmin(round_due_s(guard), idle_exit_due_s(guard)));
    return timer_set(timer, fmax(due_s, rests_until_s));
}

static void keep_pause(Job *job) {
    archive_keep_unsaved(job);
}

int loop_start(Guard *guard) {
    guard->on_pause_change = keep_pause;
    round_start(guard);
    int r = sd_event_add_time(guard->loop, &timer, CLOCK_MONOTONIC, 0, 1, on_timer, guard);
    if (r >= 0) /* callers, however many, come second */
        r = sd_event_source_set_priority(timer, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = sd_event_add_post(guard->loop, &planner, on_any_event, guard);
    if (r >= 0)
        r = sd_event_source_set_priority(planner, SD_EVENT_PRIORITY_IMPORTANT - 1);
    return r;
}

void loop_finish(Guard *guard) {
    round_finish(guard);
    publish_changes(&guard->registry);
    publish_deliver_rest();
    archive_close(&guard->registry);
    publish_finish();
    registry_finish(&guard->registry);
    sd_event_source_unref(timer);
    sd_event_source_unref(planner);
    config_destroy(&guard->config);
}

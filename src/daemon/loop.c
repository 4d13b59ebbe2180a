#include "daemon/loop.h"

#include <math.h>

#include "base/clock.h"
#include "base/timer.h"
#include "control/adoption.h"
#include "control/changes.h"
#include "guard/round.h"

/* The timer comes before all else, so a round that outlasts the wait for the next would shut callers out for good. */
#define REST_SHARE 0.25
#define MAX_REST_S 0.005

static sd_event_source *timer, *planner;
static double rests_until_s, max_idle_s;

static double idle_exit_due_s(Api *api) {
    if (api->guard->registry.live_count > 0)
        api->active_s = fmax(api->active_s, clock_now_s());
    return max_idle_s > 0 && api->guard->registry.live_count == 0 ? api->active_s + max_idle_s : INFINITY;
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context) {
    Api *api = context;
    double now_s = clock_now_s();
    if (now_s >= idle_exit_due_s(api))
        return sd_event_exit(api->guard->loop, 0);
    round_run(api->guard, now_s);
    adoption_tend(api->guard, now_s);
    double end_s = clock_now_s();
    rests_until_s = end_s + fmin(REST_SHARE * (end_s - now_s), MAX_REST_S);
    return 0;
}

/* Runs after every event, so whatever changes a job need only touch it, or set the time at which it is due. */
static int on_any_event(UNUSED sd_event_source *source, void *context) {
    Api *api = context;
    double due_s = changes_pass_on(api->guard);
    due_s = fmin(fmin(due_s, adoption_due_s(api->guard)), fmin(round_due_s(), idle_exit_due_s(api)));
    return timer_set(timer, fmax(due_s, rests_until_s));
}

int loop_start(Api *api, double idle_exit_s) {
    sd_event *loop = api->guard->loop;
    max_idle_s = idle_exit_s;
    api->active_s = clock_now_s();
    round_start(api->guard);
    int r = sd_event_add_time(loop, &timer, CLOCK_MONOTONIC, 0, 1, on_timer, api);
    if (r >= 0) /* callers, however many, come second */
        r = sd_event_source_set_priority(timer, SD_EVENT_PRIORITY_IMPORTANT);
    if (r >= 0)
        r = sd_event_add_post(loop, &planner, on_any_event, api);
    if (r >= 0)
        r = sd_event_source_set_priority(planner, SD_EVENT_PRIORITY_IMPORTANT - 1);
    return r;
}

void loop_finish(Guard *guard) {
    round_stop(guard);
    changes_finish(guard);
    round_finish(guard);
    registry_finish(&guard->registry);
    sd_event_source_unref(timer);
    sd_event_source_unref(planner);
    config_destroy(&guard->config);
}

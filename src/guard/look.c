#include "guard/look.h"

#include <assert.h>
#include <math.h>

#include "base/clock.h"
#include "guard/discovery.h"
#include "guard/ending.h"
#include "guard/enforce.h"
#include "guard/gpu_usage.h"
#include "guard/gpus.h"
#include "guard/holders.h"
#include "guard/identify.h"
#include "guard/incidents.h"
#include "guard/inquiry.h"
#include "guard/kernel_kills.h"
#include "guard/measure.h"
#include "guard/scans.h"
#include "guard/symbols.h"
#include "guard/top.h"

#define WAITING_POLL_S 0.1

typedef struct Look {
    size_t booked_processes; /* in its owner's account */
    bool is_requested;
} Look;

static void book_processes(Job *job, size_t count) {
    job->account->processes += count - job->live->look->booked_processes;
    job->live->look->booked_processes = count;
}

void look_start(Job *job) {
    job->live->look = must(calloc(1, sizeof(Look)));
    book_processes(job, job->live->tree.count);
    job_look_at(job, 0);
}

void look_finish(Job *job) {
    book_processes(job, 0);
    free(job->live->look);
}

void look_request(Job *job) {
    job->live->look->is_requested = true;
    job_look_at(job, 0);
}

bool look_is_requested(const Job *job) {
    return job->live && job->live->look->is_requested;
}

bool look_at_job(Guard *guard, Job *job) {
    Live *live = job->live;
    assert(live && job->record->state != JOB_FINISHED);
    double now_s = clock_now_s();
    job_advance_clock(job, now_s);
    if (discovery_is_pending(job, now_s)) {
        job_look_at(job, now_s + WAITING_POLL_S);
        return true;
    }
    live->look->is_requested = false;
    double symbols_poll_s = symbols_update(job);
    if (enforce_keeps_holding(job, now_s))
        return true;
    double quota_left =
        (double)guard->config->processes_per_user - (double)(job->account->processes - live->look->booked_processes);
    live->tree.max_members = (size_t)clamp(quota_left, 1, TREE_MAX_MEMBERS);
    bool is_alive = measure_job(guard, job, now_s);
    book_processes(job, live->tree.count);
    if (kernel_kills_check(job, is_alive) && job->options.hard_limit && job->record->state != JOB_ENDING)
        enforce_hard_limit(job);
    if (!is_alive) {
        job_look_at(job, now_s + WAITING_POLL_S);
        top_update(job);
        return ending_is_waiting(job) || inquiry_is_reading(job) || gpu_usage_awaits_release(job, gpus_helper(), now_s);
    }
    gpu_usage_measure(job, gpus_helper(), now_s);
    series_share_room(&live->series, guard->registry.live_count);
    measure_feed(job);
    top_update(job);
    holders_update(job);
    incidents_update(job, record_has_status(job->record));
    ending_update(job);
    enforce_policy(guard, job);
    job_look_at(job, fmin(live->due_s, now_s + fmin(top_poll_s(job), symbols_poll_s)));
    scans_plan(guard, job, now_s, enforce_after_scan);
    identify_members(guard, job);
    return true;
}

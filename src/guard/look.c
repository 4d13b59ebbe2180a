#include "guard/look.h"

#include <math.h>

#include "base/clock.h"
#include "guard/alerts.h"
#include "guard/enforce.h"
#include "guard/gpu_usage.h"
#include "guard/gpus.h"
#include "guard/identify.h"
#include "guard/measure.h"
#include "guard/scans.h"
#include "guard/views.h"

#define RELEASE_POLL_S 0.1

/* Turns a live job into its record. */
static void retire(Guard *guard, Job *job) {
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

void look_at_job(Guard *guard, Job *job) {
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
            retire(guard, job);
        return;
    }
    gpu_usage_measure(job, &guard->gpu_helper, now_s);
    series_share_room(&job->live->series, guard->live_jobs);
    measure_feed(job);
    enforce_policy(guard, job);
    scans_plan(guard, job, now_s, enforce_after_scan);
    identify_members(guard, job);
}

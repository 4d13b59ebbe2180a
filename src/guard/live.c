#include "guard/live.h"

#include <assert.h>
#include <math.h>

#include "base/clock.h"
#include "base/file.h"
#include "guard/alerts.h"
#include "guard/discovery.h"
#include "guard/ending.h"
#include "guard/enforce.h"
#include "guard/estimate.h"
#include "guard/figures.h"
#include "guard/gpu_usage.h"
#include "guard/growers.h"
#include "guard/holders.h"
#include "guard/incidents.h"
#include "guard/inquiry.h"
#include "guard/kernel_kills.h"
#include "guard/look.h"
#include "guard/measure.h"
#include "guard/phases.h"
#include "guard/probes.h"
#include "guard/scans.h"
#include "guard/steps.h"
#include "guard/symbols.h"
#include "guard/top.h"
#include "guard/trim.h"
#include "guard/users.h"

void live_start(Guard *guard, Job *job, const Tree *tree, int brake_cgroup, bool is_empty) {
    assert(!job->live && job->record->state != JOB_FINISHED && tree->count > 0);
    Live *live = job->live = must(calloc(1, sizeof *live));
    live->tree = *tree;
    live->brake =
        (Brake){.tree = &live->tree, .owner = job->record->owner_uid, .key = job->key, .cgroup = brake_cgroup};
    live->monitor = monitor_create();
    live->start_s = live->clock_s = clock_now_s();
    live->row.descriptors = NAN;
    alerts_start(job);
    discovery_start(guard, job, !is_empty);
    ending_start(job);
    enforce_start(job);
    estimate_start(job);
    gpu_usage_start(job);
    growers_start(job);
    holders_start(job);
    incidents_start(guard, job);
    inquiry_start(job);
    kernel_kills_start(job);
    measure_start(job, is_empty);
    phases_start(job);
    scans_start(job);
    steps_start(job);
    symbols_start(job);
    top_start(job);
    trim_start(job);
    registry_place(&guard->registry, job);
    look_start(job);
    probes_take_from_parent(job);
    users_name_owner(guard, job);
}

void live_finish(Guard *guard, Job *job) {
    Live *live = job->live;
    probes_finish(job);
    registry_unplace(&guard->registry, job);
    alerts_finish(job);
    discovery_finish(job);
    ending_finish(job);
    enforce_finish(job);
    estimate_finish(job);
    gpu_usage_finish(job);
    growers_finish(job);
    holders_finish(job);
    incidents_finish(job);
    inquiry_finish(job);
    kernel_kills_finish(job);
    look_finish(job);
    measure_finish(job);
    phases_finish(job);
    scans_finish(job);
    steps_finish(job);
    symbols_finish(job);
    top_finish(job);
    trim_finish(job);
    json_decref(live->gids);
    file_close(&live->brake.cgroup);
    tree_finish(&live->tree);
    series_finish(&live->series);
    ranks_finish(&live->ranks);
    monitor_destroy(&live->monitor);
    free(live);
    job->live = NULL;
}

void live_retire(Guard *guard, Job *job) {
    Figures *last = &job->record->figures;
    brake_release(&job->live->brake);
    figures_take(job, DETAIL_FULL, last);
    figures_add_overall(job, last);
    last->processes = 0;
    last->probe_asked = last->probe_searching = false;
    last->spark = figures_spark(job);
    fields_list_finish(&member_figures_schema, &last->members);
    job->csv = series_to_csv(&job->live->series, job->live->monitor, SERIES_WHOLE);
    incidents_update(job, true);
    holders_name(job, job->record->top_at_peak);
    holders_name(job, job->record->top_at_end);
    live_finish(guard, job);
    job_set_state(job, JOB_FINISHED);
    ending_settle(job);
}

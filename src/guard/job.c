#include "guard/job.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>

#include "base/clock.h"
#include "diagnose/link.h"

#define MAX_MESSAGE 2048

static List changed;
static double earliest_look_s = INFINITY;

Job *job_create(Record *record, Account *account) {
    static uint64_t last_key;
    assert(record->owner_uid == account->uid);
    Job *job = must(malloc(sizeof *job));
    *job = (Job){.key = ++last_key, .record = record, .account = account};
    return job;
}

void job_destroy(Job *job) {
    assert(!job->live);
    if (job->is_changed)
        list_remove_item(&changed, job);
    record_destroy(&job->record);
    free(job->csv);
    free(job);
}

void job_mark(Job *job) {
    if (!job->is_changed)
        list_append(&changed, job);
    job->is_changed = true;
}

void job_touch(Job *job) {
    job->record->revision++;
    job_mark(job);
}

void job_want_series_saved(Job *job) {
    job->wants_series_saved = true;
    job_mark(job);
}

bool job_any_changed(void) {
    return changed.count > 0;
}

Job *job_take_changed(void) {
    Job *job = changed.count > 0 ? list_remove(&changed, 0) : NULL;
    if (job)
        job->is_changed = false;
    return job;
}

void job_set_state(Job *job, JobState state) {
    Record *record = job->record;
    assert(record->state != JOB_FINISHED);
    if (state != record->state)
        record->paused_unix_s = state == JOB_PAUSED ? clock_unix_s() : NAN;
    if (state == JOB_FINISHED)
        record->finished_unix_s = clock_unix_s();
    record->state = state;
    job_touch(job);
}

Event *job_event(Job *job, EventKind kind, const char *format, ...) {
    char message[MAX_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    job_touch(job);
    return record_add_event(job->record, kind, message);
}

void job_look_at(Job *job, double due_s) {
    job->live->due_s = due_s;
    earliest_look_s = fmin(earliest_look_s, due_s);
}

double job_take_earliest_look_s(void) {
    double due_s = earliest_look_s;
    earliest_look_s = INFINITY;
    return due_s;
}

static bool grows(const Resource *resource) {
    return resource_is_bytes(resource) && resource->detector.assessment.trend.blocks;
}

static Side side_of(const Resource *resource) {
    return resource->kind == RESOURCE_MEMORY ? SIDE_HOST : SIDE_GPU;
}

const Rank *job_leaking_rank(const Job *job, const Resource *resource) {
    return grows(resource)
               ? ranks_culprit(&job->live->ranks, side_of(resource), resource->detector.assessment.trend.start_t)
               : NULL;
}

double job_rank_growth(const Job *job, const Resource *resource, const Rank *rank) {
    return grows(resource)
               ? ranks_growth(&job->live->ranks, rank, side_of(resource), resource->detector.assessment.trend.start_t)
               : NAN;
}

double job_member_gpu_bytes(const Job *job, const Member *member) {
    double allocated = 0;
    FOR_EACH_ITEM (ProbeLink, link, &job->live->probes) {
        size_t count;
        const FrameworkGpu *gpus = link_gpus(link, &count);
        for (size_t i = 0; link_pid(link) == member->process.pid && i < count; i++)
            allocated += gpus[i].allocated;
    }
    return allocated > 0 ? allocated : member->gpu_bytes;
}

void job_apply_limits(Job *job) {
    const Live *live = job->live;
    const JobOptions *options = &job->options;
    double total = job_total_memory(job);
    /* No maximum may be passed by more than any job may pass its limit. */
    double share = options->policy.on_limit == RESPONSE_INTERRUPT ? LADDER_OVERDRAFT / LADDER_INTERRUPTED_OVERDRAFT : 1;
    job_memory(job)->limit = fmin(limit_resolve(options->limit, total),
                                  share * limit_resolve(options->max_limit, live->pools[0]->supply.total));
    for (size_t i = 0; i < live->monitor->gpu_count; i++) {
        total = live->gpu_totals[i];
        live->monitor->gpus[i]->limit =
            fmin(limit_resolve(options->gpu_limit, total), share * limit_resolve(options->max_gpu_limit, total));
    }
}

bool job_is_inside(const Job *job, const Job *outer) {
    while (job && job != outer)
        job = job->live->parent;
    return job != NULL;
}

bool job_is_in_pool(const Job *job, const Pool *pool) {
    for (size_t i = 0; i < job->live->pool_count; i++)
        if (job->live->pools[i] == pool)
            return true;
    return false;
}

bool job_is_nested_in(const Job *job, const Pool *pool) {
    return job->live->parent && job_is_in_pool(job->live->parent, pool);
}

const Pool *job_tightest_pool(const Job *job) {
    const Pool *tightest = job->live->pools[0];
    for (size_t i = 1; i < job->live->pool_count; i++)
        if (pool_room(job->live->pools[i]) < pool_room(tightest))
            tightest = job->live->pools[i];
    return tightest;
}

double job_total_memory(const Job *job) {
    double total = INFINITY;
    for (size_t i = 0; i < job->live->pool_count; i++)
        if (job->live->pools[i]->readable)
            total = fmin(total, job->live->pools[i]->supply.total);
    return total;
}

void job_advance_clock(Job *job, double now_s) {
    Live *live = job->live;
    if (now_s <= live->clock_s)
        return;
    if (live->brake.held || live->suspended)
        live->row.held_s += now_s - live->clock_s;
    live->clock_s = now_s;
    live->row.t = now_s - live->start_s;
}

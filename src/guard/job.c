#include "guard/job.h"

#include <math.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/file.h"

Job *job_create(const char *id, Account *account, json_t *facts, json_t *settings) {
    static uint64_t last_key;
    Job *job = must(calloc(1, sizeof *job));
    *job = (Job){.key = ++last_key,
                 .owner = account->uid,
                 .account = account,
                 .state = JOB_FINISHED,
                 .facts = facts,
                 .settings = settings};
    snprintf(job->id, sizeof job->id, "%s", id);
    /* Higher than any that a client can have had from an earlier daemon. */
    job->revision = job->stored_revision = job->published_revision = (uint64_t)(clock_unix_s() * 1000);
    return job;
}

void job_destroy(Job *job) {
    job_drop_live(job);
    json_decref(job->facts);
    json_decref(job->settings);
    json_decref(job->told);
    free(job->csv);
    free(job);
}

void job_go_live(Job *job, Process main, Process keeper, int cgroup) {
    Live *live = job->live = must(calloc(1, sizeof *live));
    tree_init(&live->tree, main, keeper);
    live->brake = (Brake){.tree = &live->tree, .owner = job->owner, .key = job->key, .cgroup = cgroup};
    live->monitor = monitor_create();
    live->start_s = live->clock_s = live->stored_s = clock_now_s();
    live->scan = (ScanState){.is_first = true, .taken_t = -INFINITY, .confirmed_share = 1};
    live->row.descriptors = NAN;
    live->gpus.sampled_t = -INFINITY;
    job_set_state(job, JOB_RUNNING);
}

void job_drop_live(Job *job) {
    Live *live = job->live;
    if (!live)
        return;
    for (size_t i = 0; i < live->pool_count; i++)
        live->pools[i]->users--;
    for (size_t i = 0; i < MONITOR_MAX_RESOURCES; i++)
        json_decref(live->alerts[i]);
    json_decref(live->limit_alert);
    json_decref(live->gids);
    job_book_processes(job, 0);
    json_decref(live->inquiry.finding);
    while (live->probes)
        job_drop_probe(live->probes);
    file_close(&live->brake.cgroup);
    tree_finish(&live->tree);
    series_finish(&live->series);
    ranks_finish(&live->ranks);
    monitor_destroy(&live->monitor);
    free(live);
    job->live = NULL;
}

Probe *job_add_probe(Job *job, pid_t pid) {
    Live *live = job->live;
    if (live->probe_count == JOB_MAX_PROBES)
        return NULL;
    Probe *probe = must(malloc(sizeof *probe));
    *probe = (Probe){.next = live->probes, .job = job, .pid = pid};
    live->probe_count++;
    job->account->probes++;
    live->inquiry.is_settled = true;
    return live->probes = probe;
}

void job_drop_probe(Probe *probe) {
    Live *live = probe->job->live;
    Probe **link = &live->probes;
    while (*link != probe)
        link = &(*link)->next;
    *link = probe->next;
    live->probe_count--;
    probe->job->account->probes--;
    if (live->inquiry.probe == probe) {
        live->inquiry.probe = NULL;
        probe->job->revision++;
    }
    sd_event_source_unref(probe->source);
    free(probe->gpus);
    free(probe);
}

const char *job_name(const Job *job) {
    return json_get_text(job->facts, "name");
}

const char *job_state_name(JobState state) {
    static const char *const names[] = {"running", "throttled", "paused", "ending", "finished"};
    return names[state];
}

void job_set_state(Job *job, JobState state) {
    job->state = state;
    job_set_fact(job, "state", json_string(job_state_name(state)));
}

void job_set_fact(Job *job, const char *key, json_t *value) {
    json_object_set_new(job->facts, key, value);
    job->revision++;
}

json_t *job_event(Job *job, const char *kind, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    json_t *events = json_object_get(job->facts, "events");
    double last = json_get_number(json_array_get(events, json_array_size(events) - 1), "number");
    json_t *event = must(json_pack("{s:o, s:o, s:s, s:o}", "number", json_whole(fmax(last, 0) + 1), "at_unix_s",
                                   json_figure(clock_unix_s()), "kind", kind, "message", json_text(message)));
    json_push_bounded(events, event, JOB_MAX_EVENTS);
    job->revision++;
    return event;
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
    for (const Probe *probe = job->live->probes; probe; probe = probe->next)
        for (size_t i = 0; probe->pid == member->process.pid && i < probe->gpu_count; i++)
            allocated += probe->gpus[i].allocated;
    return allocated > 0 ? allocated : member->gpu_bytes;
}

double job_gpu_bytes(const Job *job) {
    const Monitor *monitor = job->live->monitor;
    double sum = monitor->gpu_count == 0 && job->live->gpus.unavailable_reason[0] ? NAN : 0;
    for (size_t i = 0; i < monitor->gpu_count; i++)
        sum += monitor->gpus[i]->used;
    return sum;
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
        total = live->gpus.devices[i].total;
        live->monitor->gpus[i]->limit =
            fmin(limit_resolve(options->gpu_limit, total), share * limit_resolve(options->max_gpu_limit, total));
    }
}

void job_book_processes(Job *job, size_t count) {
    job->account->processes += count - job->live->booked_processes;
    job->live->booked_processes = count;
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

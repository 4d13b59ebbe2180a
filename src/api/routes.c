#include "api/routes.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "api/machine.h"
#include "api/views.h"
#include "config.h"
#include "daemon/admit.h"
#include "daemon/control.h"
#include "daemon/inquiry.h"
#include "daemon/steps.h"

typedef struct Call {
    Guard *guard;
    const Request *request;
    Job *job; /* the one that the path names */
    Reply *reply;
    Error *error;
} Call;

static bool sees_details(const Caller *caller, const Job *job) {
    return caller->known && (caller->uid == 0 || caller->uid == job->owner);
}

/* Over TCP nobody is known, and everybody gets the summary. On the socket, users get their own jobs. */
static bool is_listed(const Caller *caller, const Job *job) {
    return !caller->known || sees_details(caller, job);
}

static int reply_page(const Call *call, json_t *items) {
    call->reply->json = json_pack("{s:o, s:n}", "items", items, "next");
    return 0;
}

static int reply_job(const Call *call, int r) {
    if (r >= 0)
        call->reply->json =
            sees_details(&call->request->caller, call->job) ? view_job(call->job) : view_job_public(call->job);
    return r;
}

static int get_health(Call *call) {
    call->reply->json =
        json_pack("{s:s, s:s, s:b}", "status", "ok", "version", PACKAGE_VERSION, "dry_run", call->guard->dry_run);
    return 0;
}

static int get_machine(Call *call) {
    call->reply->json = machine_view(call->guard);
    return 0;
}

static int list_jobs(Call *call) {
    const Caller *caller = &call->request->caller;
    json_t *items = json_array();
    FOR_EACH_JOB (job, &call->guard->registry)
        if (is_listed(caller, job))
            json_array_insert_new(items, 0, caller->known ? view_job_brief(job) : view_job_public(job));
    return reply_page(call, items);
}

static void insert_by_time(json_t *items, json_t *alerts, const Caller *caller) {
    size_t index;
    json_t *alert;
    json_array_foreach (alerts, index, alert) {
        size_t place = 0;
        while (json_get_number(json_array_get(items, place), "raised_unix_s") <=
               json_get_number(alert, "raised_unix_s"))
            place++;
        json_array_insert_new(items, place, caller->known ? json_incref(alert) : view_alert_public(alert));
    }
}

static int list_alerts(Call *call) {
    const Caller *caller = &call->request->caller;
    json_t *items = json_array();
    insert_by_time(items, call->guard->registry.alerts, caller);
    FOR_EACH_JOB (job, &call->guard->registry)
        if (is_listed(caller, job))
            insert_by_time(items, json_object_get(job->facts, "alerts"), caller);
    return reply_page(call, items);
}

static int create_job(Call *call) {
    int r = admit_job(call->guard, &call->request->caller, call->request->body, &call->job, call->error);
    call->reply->status = 201;
    return reply_job(call, r);
}

static int get_job(Call *call) {
    const Request *request = call->request;
    int64_t after = 0;
    if (request->after && integer_parse(request->after, 0, INT64_MAX, &after, call->error) < 0)
        return error_set(call->error, -EINVAL, "after: %s", call->error->text);
    if (request->may_wait && request->caller.known && call->job->live && (uint64_t)after == call->job->revision) {
        *call->reply = (Reply){.wait_key = call->job->key, .wait_revision = call->job->revision};
        return 0;
    }
    return reply_job(call, 0);
}

static int get_series(Call *call) {
    const Job *job = call->job;
    call->reply->csv = job->live  ? series_to_csv(&job->live->series, job->live->monitor)
                       : job->csv ? strdup(job->csv)
                                  : store_read_series(call->guard->archive.store, job->id);
    return call->reply->csv ? 0 : error_set(call->error, -ENOENT, "the samples of %s are no longer stored", job->id);
}

static int change_job(Call *call) {
    return reply_job(call, control_set(call->guard, call->job, call->request->body, call->error));
}

static int delete_job(Call *call) {
    reply_job(call, 0);
    control_forget(call->guard, call->job);
    return 0;
}

static int pause_job(Call *call) {
    return reply_job(call, control_pause(call->guard, call->job, call->error));
}

static int resume_job(Call *call) {
    return reply_job(call, control_resume(call->job, call->error));
}

static int stop_job(Call *call) {
    bool signalled = json_get_flag(call->request->body, "signalled");
    return reply_job(call, control_stop(call->guard, call->job, signalled, call->error));
}

static int ask_why(Call *call) {
    inquiry_ask(call->job);
    return reply_job(call, 0);
}

static int finish_checkpoint(Call *call) {
    control_checkpoint_done(call->job, json_get_number(call->request->body, "exit_code"));
    return reply_job(call, 0);
}

static int report_exit(Call *call) {
    const json_t *body = call->request->body;
    control_exited(call->guard, call->job, json_get_number(body, "exit_code"), json_get_number(body, "signal"));
    return reply_job(call, 0);
}

static int count_step(Call *call) {
    const Caller *caller = &call->request->caller;
    const json_t *step = json_object_get(call->request->body, "step");
    if (step && (!json_is_integer(step) || json_integer_value(step) < 0 || json_integer_value(step) > JOB_LAST_STEP))
        return error_set(call->error, -EINVAL, "step must be a whole number from 0 to %lld", JOB_LAST_STEP);
    Job *job = call->job ?: registry_find_process(&call->guard->registry, caller->pid, NULL);
    if (!job || !job->live || !sees_details(caller, job))
        return error_set(call->error, -ENOENT, "there is no running job to count a step for");
    steps_count(job, step ? json_number_value(step) : NAN);
    call->reply->json = json_pack("{s:s, s:o}", "id", job->id, "step", json_whole(job->live->row.step));
    return 0;
}

static const struct {
    const char *method, *path; /* '*' stands for a job */
    int (*handle)(Call *call);
    bool public;
} routes[] = {
    {"GET", "healthz", get_health, true},
    {"GET", "api/v1/machine", get_machine, true},
    {"GET", "api/v1/jobs", list_jobs, true},
    {"POST", "api/v1/jobs", create_job, false},
    {"GET", "api/v1/jobs/*", get_job, true},
    {"PATCH", "api/v1/jobs/*", change_job, false},
    {"DELETE", "api/v1/jobs/*", delete_job, false},
    {"GET", "api/v1/jobs/*/series", get_series, false},
    {"POST", "api/v1/jobs/*/pause", pause_job, false},
    {"POST", "api/v1/jobs/*/resume", resume_job, false},
    {"POST", "api/v1/jobs/*/stop", stop_job, false},
    {"POST", "api/v1/jobs/*/why", ask_why, false},
    {"POST", "api/v1/jobs/*/step", count_step, false},
    {"POST", "api/v1/jobs/*/checkpointed", finish_checkpoint, false},
    {"POST", "api/v1/jobs/*/exited", report_exit, false},
    {"POST", "api/v1/step", count_step, false},
    {"GET", "api/v1/alerts", list_alerts, true},
};

static bool matches(const char *pattern, const Request *request, const char **ret_reference) {
    *ret_reference = NULL;
    for (size_t i = 0; i < request->segment_count; i++) {
        size_t length = strcspn(pattern, "/");
        const char *segment = request->segments[i];
        if (*pattern == '*')
            *ret_reference = segment;
        else if (length == 0 || strlen(segment) != length || strncmp(pattern, segment, length) != 0)
            return false;
        pattern += length + (pattern[length] == '/');
    }
    return !*pattern;
}

int routes_handle(Guard *guard, const Request *request, Reply *reply, Error *error) {
    const Caller *caller = &request->caller;
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method, *reference;
    bool path_exists = false;
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (!matches(routes[i].path, request, &reference))
            continue;
        path_exists = true;
        if (strcmp(method, routes[i].method) != 0)
            continue;
        if (!caller->known && guard->private && routes[i].handle != get_health)
            return error_set(error, -EPERM, "a private daemon answers only on its Unix socket");
        if (!caller->known && !routes[i].public)
            return error_set(error, -EPERM, "TCP gives only a read-only summary; use the Unix socket");
        Call call = {.guard = guard, .request = request, .reply = reply, .error = error};
        int r = reference
                    ? registry_find(&guard->registry, reference, caller->known ? caller->uid : 0, &call.job, error)
                    : 0;
        return r < 0 ? r : routes[i].handle(&call);
    }
    return path_exists ? error_set(error, -EOPNOTSUPP, "this path does not take %.20s", request->method)
                       : error_set(error, -ENOENT, "there is no such path; the jobs are at /api/v1/jobs");
}

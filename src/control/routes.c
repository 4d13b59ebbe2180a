#include "control/routes.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/clock.h"
#include "config.h"
#include "control/admit.h"
#include "control/archive.h"
#include "control/commands.h"
#include "control/machine.h"
#include "control/metrics.h"
#include "control/overview.h"
#include "control/pages.h"
#include "control/publish.h"
#include "guard/inquiry.h"
#include "guard/steps.h"
#include "guard/views.h"
#include "notify/notice.h"

/* Time to copy the link to another machine and set up a tunnel, before an idle private daemon leaves. */
#define LINK_PATIENCE_S 600.0

typedef struct Call {
    Api *api;
    Guard *guard;
    const Request *request;
    Job *job; /* the one that the path names */
    Reply *reply;
    Error *error;
} Call;

static int reply_job(const Call *call, int r) {
    if (r < 0)
        return r;
    bool is_own = access_owns(&call->request->caller, call->job->owner);
    call->reply->json = is_own ? view_job(call->job) : view_job_public(call->job);
    bool has_page = call->api->url.text[0] && access_gives_summary(call->guard, &(Caller){.is_on_tcp = true});
    if (is_own)
        json_object_set_new(call->reply->json, "url",
                            has_page ? json_sprintf("%s#/jobs/%s", call->api->url.text, call->job->id) : json_null());
    return r;
}

static int get_health(Call *call) {
    call->reply->json =
        json_pack("{s:s, s:s, s:b}", "status", "ok", "version", PACKAGE_VERSION, "dry_run", call->guard->dry_run);
    return 0;
}

static int get_machine(Call *call) {
    call->reply->json = machine_view(call->guard, &call->request->caller);
    return 0;
}

static int get_overview(Call *call) {
    call->reply->json = overview_make(call->guard, &call->request->caller);
    return 0;
}

static int get_metrics(Call *call) {
    *call->reply = (Reply){.text = metrics_render(call->guard, &call->request->caller), .type = METRICS_TYPE};
    return 0;
}

static int get_events(Call *call) {
    call->reply->is_stream = true;
    return 0;
}

static int create_token(Call *call) {
    Api *api = call->api;
    int r = api->url.text[0] ? 0 : api->open_port(api->context, call->error);
    const Token *token = r < 0 ? NULL : tokens_issue(&api->tokens, call->request->caller.uid, clock_now_s());
    if (!token)
        return r < 0 ? r : error_set(call->error, -EIO, "the kernel has no random numbers yet");
    call->guard->active_s = clock_now_s() + LINK_PATIENCE_S;
    *call->reply = (Reply){.status = 201,
                           .json = json_pack("{s:s, s:s, s:o}", "token", token->text, "url", api->url.text,
                                             "expires_unix_s", json_figure(clock_unix_s() + TOKEN_LIFE_S))};
    return 0;
}

static int test_receivers(Call *call) {
    if (!access_owns(&call->request->caller, geteuid()))
        return error_set(call->error, -EPERM, "only root can try the administrator's receivers");
    json_auto_t *notice = notice_for_test();
    outbox_post(publish_outbox(), notice);
    return get_machine(call);
}

static int list_jobs(Call *call) {
    return pages_of_jobs(call->guard, call->request, &call->reply->json, call->error);
}

static int list_alerts(Call *call) {
    return pages_of_alerts(call->guard, call->request, &call->reply->json, call->error);
}

static json_t *find_alert(const json_t *alerts, const char *id) {
    for (size_t i = 0; i < json_array_size(alerts); i++)
        if (json_text_is(json_array_get(alerts, i), "id", id))
            return json_array_get(alerts, i);
    return NULL;
}

static int mute_alert(Call *call) {
    const char *id = call->request->segments[3];
    json_t *alert = find_alert(call->guard->registry.alerts, id);
    for (Job *job = call->guard->registry.jobs; job && !alert; job = job->next)
        if ((alert = find_alert(json_object_get(job->facts, "alerts"), id)))
            call->job = job;
    if (!alert)
        return error_set(call->error, -ENOENT, "no alert has the id '%.60s'", id);
    if (!access_owns(&call->request->caller, call->job ? call->job->owner : geteuid()))
        return error_set(call->error, -EPERM, "%s is not your alert", id);
    json_object_set_new(alert, "muted", json_boolean(strcmp(call->request->segments[4], "mute") == 0));
    if (call->job)
        call->job->revision++;
    call->reply->json = json_incref(alert);
    return 0;
}

static int create_job(Call *call) {
    int r = admit_job(call->guard, &call->request->caller, call->request->body, &call->job, call->error);
    call->reply->status = 201;
    return reply_job(call, r);
}

static int get_job(Call *call) {
    const Request *request = call->request;
    int64_t after = 0;
    if (json_object_get(request->query, "after") &&
        integer_parse(json_get_text(request->query, "after"), 0, INT64_MAX, &after, call->error) < 0)
        return error_set(call->error, -EINVAL, "after: %s", call->error->text);
    if (!request->has_waited && access_owns(&request->caller, call->job->owner) && call->job->live &&
        (uint64_t)after == call->job->revision) {
        *call->reply = (Reply){.wait_key = call->job->key, .wait_revision = call->job->revision};
        return 0;
    }
    return reply_job(call, 0);
}

static int parse_window(const json_t *query, SeriesWindow *window, Error *error) {
    static const char *const keys[] = {"from_s", "to_s"};
    double *ends[] = {&window->from_s, &window->to_s};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *rest = "";
        if (*json_get_text(query, keys[i]) && (isnan(*ends[i] = strtod(json_get_text(query, keys[i]), &rest)) || *rest))
            return error_set(error, -EINVAL, "%s: it must be a number of seconds", keys[i]);
    }
    int64_t points = SERIES_MAX_ROWS;
    if (*json_get_text(query, "points") &&
        integer_parse(json_get_text(query, "points"), 2, SERIES_MAX_ROWS, &points, error) < 0)
        return error_set(error, -EINVAL, "points: %s", error->text);
    window->max_rows = (size_t)points;
    return 0;
}

static int get_series(Call *call) {
    const Job *job = call->job;
    SeriesWindow window = SERIES_WHOLE;
    if (parse_window(call->request->query, &window, call->error) < 0)
        return -EINVAL;
    call->reply->type = "text/csv";
    if (job->live) {
        call->reply->text = series_to_csv(&job->live->series, job->live->monitor, window);
        return 0;
    }
    AUTO_FREE char *stored = job->csv ? strdup(job->csv) : store_read_series(archive_store(), job->id);
    if (!stored)
        return error_set(call->error, -ENOENT, "the samples of %s are no longer stored", job->id);
    CLEANUP(series_finish) Series series = {0};
    CLEANUP(monitor_destroy) Monitor *names = monitor_create();
    series_from_csv(&series, names, stored);
    call->reply->text = series_to_csv(&series, names, window);
    return 0;
}

static int change_job(Call *call) {
    return reply_job(
        call, control_set(call->guard, call->job, call->request->body, call->request->caller.uid == 0, call->error));
}

static int delete_job(Call *call) {
    reply_job(call, 0);
    return control_forget(call->guard, call->job, call->request->caller.uid == 0, call->error);
}

static int pause_job(Call *call) {
    return reply_job(call, control_pause(call->guard, call->job, call->error));
}

static int resume_job(Call *call) {
    return reply_job(call, control_resume(call->guard, call->job, call->error));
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
    control_checkpoint_done(call->job, json_get_number(call->request->body, "exit_code"),
                            json_get_flag(call->request->body, "by_handler"));
    return reply_job(call, 0);
}

static int begin_segment(Call *call) {
    return reply_job(call, control_segment(call->guard, call->job, call->error));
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
    if (!job || !job->live || !access_owns(caller, job->owner))
        return error_set(call->error, -ENOENT, "there is no running job to count a step for");
    steps_count(job, caller->pid, step ? json_number_value(step) : NAN);
    call->reply->json = json_pack("{s:s, s:o}", "id", job->id, "step", json_whole(job->live->row.step));
    return 0;
}

typedef enum Audience { ANYBODY, SUMMARY, KNOWN, ON_SOCKET } Audience;

static const struct Endpoint {
    const char *method, *path; /* '*' stands for a job, and '?' for anything */
    int (*handle)(Call *call);
    Audience audience;
} routes[] = {
    {"GET", "healthz", get_health, ANYBODY},
    {"GET", "metrics", get_metrics, SUMMARY},
    {"GET", "api/v1/machine", get_machine, SUMMARY},
    {"GET", "api/v1/overview", get_overview, SUMMARY},
    {"GET", "api/v1/events", get_events, SUMMARY},
    {"POST", "api/v1/tokens", create_token, ON_SOCKET},
    {"POST", "api/v1/notify/test", test_receivers, ON_SOCKET},
    {"GET", "api/v1/jobs", list_jobs, SUMMARY},
    {"POST", "api/v1/jobs", create_job, ON_SOCKET},
    {"GET", "api/v1/jobs/*", get_job, SUMMARY},
    {"PATCH", "api/v1/jobs/*", change_job, KNOWN},
    {"DELETE", "api/v1/jobs/*", delete_job, KNOWN},
    {"GET", "api/v1/jobs/*/series", get_series, SUMMARY},
    {"POST", "api/v1/jobs/*/pause", pause_job, KNOWN},
    {"POST", "api/v1/jobs/*/resume", resume_job, KNOWN},
    {"POST", "api/v1/jobs/*/stop", stop_job, KNOWN},
    {"POST", "api/v1/jobs/*/why", ask_why, KNOWN},
    {"POST", "api/v1/jobs/*/segment", begin_segment, KNOWN},
    {"POST", "api/v1/jobs/*/step", count_step, KNOWN},
    {"POST", "api/v1/jobs/*/checkpointed", finish_checkpoint, KNOWN},
    {"POST", "api/v1/jobs/*/exited", report_exit, KNOWN},
    {"POST", "api/v1/step", count_step, ON_SOCKET},
    {"GET", "api/v1/alerts", list_alerts, SUMMARY},
    {"POST", "api/v1/alerts/?/mute", mute_alert, KNOWN},
    {"POST", "api/v1/alerts/?/unmute", mute_alert, KNOWN},
};

static bool matches(const char *pattern, const Request *request, const char **ret_reference) {
    *ret_reference = NULL;
    for (size_t i = 0; i < request->segment_count; i++) {
        size_t length = strcspn(pattern, "/");
        const char *segment = request->segments[i];
        if (*pattern == '*')
            *ret_reference = segment;
        else if (*pattern != '?' &&
                 (length == 0 || strlen(segment) != length || strncmp(pattern, segment, length) != 0))
            return false;
        pattern += length + (pattern[length] == '/');
    }
    return !*pattern;
}

static int check_audience(const Guard *guard, const Caller *caller, Audience audience, Error *error) {
    if (audience == ON_SOCKET && caller->is_on_tcp)
        return error_set(error, -EPERM, "this is only for the Unix socket");
    if (caller->known || audience == ANYBODY)
        return 0;
    if (!access_gives_summary(guard, caller))
        return error_set(error, -EKEYEXPIRED,
                         "this daemon shows nothing without a token; `leakbrake dashboard` gives a link with one");
    return audience == SUMMARY
               ? 0
               : error_set(error, -EPERM,
                           "without a token there is only a read-only summary; `leakbrake dashboard` gives one");
}

static int call_endpoint(Call *call, const struct Endpoint *endpoint, const char *reference) {
    const Caller *caller = &call->request->caller;
    const Registry *registry = &call->guard->registry;
    if (!reference)
        return endpoint->handle(call);
    int r = caller->known ? registry_find(registry, reference, caller->uid, &call->job, call->error) : -EPERM;
    if (r == -EPERM && endpoint->audience == SUMMARY && access_gives_summary(call->guard, caller))
        r = registry_find(registry, reference, 0, &call->job, call->error);
    return r < 0 ? r : endpoint->handle(call);
}

static const Asset *find_asset(const Request *request) {
    for (const Asset *asset = assets; asset->name && request->segment_count <= 1; asset++)
        if (strcmp(asset->name, request->segments[0] ?: "index.html") == 0)
            return asset;
    return NULL;
}

/* `*ret` is NULL for an asset. */
static int find_endpoint(const Api *api, const Request *request, const struct Endpoint **ret,
                         const char **ret_reference, Error *error) {
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    bool path_exists = find_asset(request) != NULL;
    *ret = NULL;
    if (path_exists && strcmp(method, "GET") == 0)
        return 0;
    for (*ret = routes; *ret < routes + COUNT_OF(routes); ++*ret) {
        if (!matches((*ret)->path, request, ret_reference))
            continue;
        path_exists = true;
        if (strcmp(method, (*ret)->method) == 0)
            return check_audience(api->guard, &request->caller, (*ret)->audience, error);
    }
    return path_exists ? error_set(error, -EOPNOTSUPP, "this path does not take %.20s", request->method)
                       : error_set(error, -ENOENT, "there is no such path; the jobs are at /api/v1/jobs");
}

int routes_check(const Api *api, const Request *request, Error *error) {
    return find_endpoint(api, request, &(const struct Endpoint *){NULL}, &(const char *){NULL}, error);
}

int routes_handle(Api *api, const Request *request, Reply *reply, Error *error) {
    const struct Endpoint *endpoint;
    const char *reference = NULL;
    int r = find_endpoint(api, request, &endpoint, &reference, error);
    if (r < 0)
        return r;
    if (!endpoint) {
        reply->asset = find_asset(request);
        return 0;
    }
    return call_endpoint(&(Call){.api = api, .guard = api->guard, .request = request, .reply = reply, .error = error},
                         endpoint, reference);
}

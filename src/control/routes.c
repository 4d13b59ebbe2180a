#include "control/routes.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/clock.h"
#include "config.h"
#include "control/history.h"
#include "control/job_routes.h"
#include "control/machine.h"
#include "control/metrics.h"
#include "control/overview.h"
#include "control/pages.h"
#include "control/planning.h"
#include "control/publish.h"
#include "notify/notice.h"

/* Time to copy the link to another machine and set up a tunnel, before an idle private daemon leaves. */
#define LINK_PATIENCE_S 600.0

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
    const Caller *caller = &call->request->caller;
    if (!call_has_stored(call, overview_query(call->guard, caller)))
        return 0;
    json_auto_t *stored_part = overview_stored_part(caller, &call->request->stored);
    call->reply->json = overview_make(call->guard, caller, stored_part);
    return 0;
}

static int get_metrics(Call *call) {
    const Request *request = call->request;
    const Caller *caller = !request->caller.known && call->guard->config->public_metrics
                               ? &(Caller){.known = true, .uid = geteuid()}
                               : &request->caller;
    if (call_has_stored(call, metrics_query(call->guard, caller)))
        *call->reply = (Reply){.text = metrics_render(call->guard, caller, &request->stored), .type = METRICS_TYPE};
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
    api->active_s = clock_now_s() + LINK_PATIENCE_S;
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

static int list(Call *call, QueryKind kind) {
    Query query;
    int r = pages_query(call->guard, call->request, kind, &query, call->error);
    if (r >= 0 && call_has_stored(call, query))
        call->reply->json = pages_make(call->guard, call->request, &query);
    return r;
}

static int list_jobs(Call *call) {
    return list(call, QUERY_JOBS);
}

static int list_alerts(Call *call) {
    return list(call, QUERY_ALERTS);
}

static int mute_alert(Call *call) {
    const char *id = call->request->segments[3];
    Registry *registry = &call->guard->registry;
    history_load(call->guard, &call->request->stored);
    Alert *alert = alert_find(&registry->alerts, id);
    for (Job *job = registry->jobs; job && !alert; job = job->next)
        if ((alert = alert_find(&job->record->alerts, id)))
            call->job = job;
    if (!alert && !call_has_stored(call, call_query(QUERY_JOB_OF_ALERT, QUERY_ANY_OWNER, id)))
        return 0;
    if (!alert)
        return call_check_stored(call) ?: error_set(call->error, -ENOENT, "no alert has the id '%.60s'", id);
    if (!access_owns(&call->request->caller, call->job ? call->job->record->owner_uid : geteuid()))
        return error_set(call->error, -EPERM, "%s is not your alert", id);
    alert->muted = strcmp(call->request->segments[4], "mute") == 0;
    if (call->job)
        job_touch(call->job);
    else
        registry->alert_changes++;
    call->reply->json = fields_to_json(&alert_schema, alert, DETAIL_FULL);
    return 0;
}

typedef enum Audience { ANYBODY, SCRAPER, SUMMARY, KNOWN, ON_SOCKET } Audience;

static const struct Endpoint {
    const char *method, *path; /* '*' stands for a job, and '?' for anything */
    int (*handle)(Call *call);
    Audience audience;
} routes[] = {
    {"GET", "healthz", get_health, ANYBODY},
    {"GET", "metrics", get_metrics, SCRAPER},
    {"GET", "api/v1/machine", get_machine, SUMMARY},
    {"GET", "api/v1/overview", get_overview, SUMMARY},
    {"GET", "api/v1/events", get_events, SUMMARY},
    {"POST", "api/v1/tokens", create_token, ON_SOCKET},
    {"POST", "api/v1/notify/test", test_receivers, ON_SOCKET},
    {"GET", "api/v1/jobs", list_jobs, SUMMARY},
    {"POST", "api/v1/jobs", route_create_job, ON_SOCKET},
    {"GET", "api/v1/jobs/*", route_get_job, SUMMARY},
    {"PATCH", "api/v1/jobs/*", route_change_job, KNOWN},
    {"DELETE", "api/v1/jobs/*", route_delete_job, KNOWN},
    {"GET", "api/v1/jobs/*/series", route_get_series, SUMMARY},
    {"GET", "api/v1/jobs/*/top", route_get_top, KNOWN},
    {"POST", "api/v1/jobs/*/top", route_get_top, KNOWN},
    {"GET", "api/v1/jobs/*/report", route_get_report, KNOWN},
    {"GET", "api/v1/jobs/*/size", route_size_job, KNOWN},
    {"GET", "api/v1/jobs/*/sites", route_get_sites, KNOWN},
    {"POST", "api/v1/jobs/*/source_lines", route_take_source_lines, KNOWN},
    {"GET", "api/v1/jobs/*/symbols", route_list_stacks, KNOWN},
    {"POST", "api/v1/jobs/*/symbols", route_take_symbols, KNOWN},
    {"POST", "api/v1/jobs/*/pause", route_pause_job, KNOWN},
    {"POST", "api/v1/jobs/*/resume", route_resume_job, KNOWN},
    {"POST", "api/v1/jobs/*/stop", route_stop_job, KNOWN},
    {"POST", "api/v1/jobs/*/why", route_ask_why, KNOWN},
    {"POST", "api/v1/jobs/*/trim", route_trim_job, KNOWN},
    {"POST", "api/v1/jobs/*/segment", route_begin_segment, KNOWN},
    {"POST", "api/v1/jobs/*/step", route_count_step, KNOWN},
    {"POST", "api/v1/jobs/*/checkpointed", route_finish_checkpoint, KNOWN},
    {"POST", "api/v1/jobs/*/exited", route_report_exit, KNOWN},
    {"POST", "api/v1/step", route_count_step, ON_SOCKET},
    {"GET", "api/v1/compare", route_compare_jobs, KNOWN},
    {"GET", "api/v1/usage", route_get_usage, KNOWN},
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
    if (caller->known || audience == ANYBODY || (audience == SCRAPER && guard->config->public_metrics))
        return 0;
    if (!access_gives_summary(guard, caller))
        return error_set(
            error, -EKEYEXPIRED,
            guard->private ? "this daemon is one user's own. If that is not you, ask them for a report. If it is, "
                             "`leakbrake dashboard` gives you a link with a token"
                           : "this daemon shows nothing without a token; `leakbrake dashboard` gives a link with one");
    return audience <= SUMMARY
               ? 0
               : error_set(error, -EPERM,
                           "without a token there is only a read-only summary; `leakbrake dashboard` gives one");
}

static int call_endpoint(Call *call, const struct Endpoint *endpoint, const char *reference) {
    int r = reference ? call_find_job(call, reference, endpoint->audience == SUMMARY) : 0;
    return r < 0 || (reference && !call->job) ? r : endpoint->handle(call);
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

int routes_handle(Api *api, Request *request, Reply *reply, Error *error) {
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

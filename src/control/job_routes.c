#include "control/job_routes.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/report_page.h"
#include "control/admit.h"
#include "control/commands.h"
#include "guard/ending.h"
#include "guard/figures.h"
#include "guard/holders.h"
#include "guard/inquiry.h"
#include "guard/steps.h"
#include "guard/symbols.h"
#include "guard/top.h"
#include "guard/trim.h"
#include "record/source_lines.h"

static int reply_job(const Call *call, int r) {
    if (r < 0)
        return r;
    bool is_own = access_owns(&call->request->caller, call->job->record->owner_uid);
    call->reply->json = figures_write_job(call->job, is_own ? DETAIL_FULL : DETAIL_PUBLIC);
    if (is_own && call->job->live && json_text_is(call->request->query, "overall", "1")) {
        Figures figures;
        figures_take(call->job, DETAIL_FULL, &figures);
        figures_add_overall(call->job, &figures);
        fields_write(&figures_schema, &figures, DETAIL_FULL, call->reply->json);
        fields_finish(&figures_schema, &figures);
    }
    bool has_page = call->api->url.text[0] && access_gives_summary(call->guard, &(Caller){.is_on_tcp = true});
    if (is_own)
        json_object_set_new(call->reply->json, "url",
                            has_page ? json_sprintf("%s#/jobs/%s", call->api->url.text, call->job->record->id)
                                     : json_null());
    return r;
}

static int wait_for_change(Call *call) {
    *call->reply = (Reply){.need = NEED_CHANGE, .job_key = call->job->key, .job_revision = call->job->record->revision};
    return 0;
}

static int register_job(Call *call) {
    Request *request = call->request;
    json_t *command = json_object_get(json_object_get(request->body, "run"), "command") ?: request->command;
    int directory = command ? -1 : admit_open_main_process(&request->caller, request->body);
    if (directory >= 0) {
        *call->reply = (Reply){.need = NEED_COMMAND, .directory = directory};
        return 0;
    }
    int r = admit_job(call->guard, &request->caller, request->body, command, &call->job, call->error);
    if (r >= 0)
        memcpy(request->job_id, call->job->record->id, sizeof request->job_id);
    return r;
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

int route_create_job(Call *call) {
    int r = call->request->job_id[0] ? call_find_job(call, NULL, false) : register_job(call);
    if (r < 0 || !call->job || !call_has_had_look(call))
        return r;
    call->reply->status = 201;
    return reply_job(call, 0);
}

int route_get_job(Call *call) {
    const Request *request = call->request;
    int64_t after = 0;
    if (json_object_get(request->query, "after") &&
        integer_parse(json_get_text(request->query, "after"), 0, INT64_MAX, &after, call->error) < 0)
        return error_set(call->error, -EINVAL, "after: %s", call->error->text);
    if (!request->has_waited && access_owns(&request->caller, call->job->record->owner_uid) && call->job->live &&
        (uint64_t)after == call->job->record->revision) {
        call->request->has_waited = true;
        return wait_for_change(call);
    }
    return reply_job(call, 0);
}

int route_get_series(Call *call) {
    const Job *job = call->job;
    SeriesWindow window = SERIES_WHOLE;
    if (parse_window(call->request->query, &window, call->error) < 0)
        return -EINVAL;
    call->reply->type = "text/csv";
    if (job->live) {
        call->reply->text = series_to_csv(&job->live->series, job->live->monitor, window);
        return 0;
    }
    if (!job->csv && !call_has_stored(call, call_query(QUERY_SERIES, QUERY_ANY_OWNER, job->record->id)))
        return 0;
    const char *stored = job->csv ?: call->request->stored.series;
    if (!stored)
        return call_check_stored(call)
                   ?: error_set(call->error, -ENOENT, "the samples of %s are no longer stored", job->record->id);
    CLEANUP(series_finish) Series series = {0};
    CLEANUP(monitor_destroy) Monitor *names = monitor_create();
    series_from_csv(&series, names, stored);
    call->reply->text = series_to_csv(&series, names, window);
    return 0;
}

int route_get_report(Call *call) {
    int r = route_get_series(call);
    if (call->reply->need != NEED_NOTHING || r == -EINVAL)
        return r;
    AUTO_FREE char *series = call->reply->text;
    json_auto_t *job = figures_write_job(call->job, DETAIL_FULL),
                *sites = fields_to_json(&site_history_schema, call->job->record->site_history, DETAIL_FULL);
    size_t size;
    FILE *out = must(open_memstream(&call->reply->text, &size));
    report_page_write(out, job, series ?: "", sites);
    fclose(out);
    call->reply->type = "text/html; charset=utf-8";
    return 0;
}

int route_change_job(Call *call) {
    int r = json_text_is(call->request->query, "careful", "1")
                ? control_check_room(call->job, call->request->body, call->error)
                : 0;
    if (r < 0)
        return r;
    return reply_job(
        call, control_set(call->guard, call->job, call->request->body, call->request->caller.uid == 0, call->error));
}

int route_delete_job(Call *call) {
    if (!call_has_had_look(call)) /* its last process may have just gone */
        return 0;
    reply_job(call, 0);
    return control_forget(call->guard, call->job, call->request->caller.uid == 0, call->error);
}

int route_pause_job(Call *call) {
    return reply_job(call, control_pause(call->guard, call->job, call->error));
}

int route_resume_job(Call *call) {
    return reply_job(call, control_resume(call->guard, call->job, call->error));
}

int route_stop_job(Call *call) {
    bool signalled = json_get_flag(call->request->body, "signalled");
    return reply_job(call, control_stop(call->guard, call->job, signalled, call->error));
}

int route_ask_why(Call *call) {
    inquiry_ask(call->job);
    return reply_job(call, 0);
}

int route_finish_checkpoint(Call *call) {
    control_checkpoint_done(call->job, json_get_number(call->request->body, "exit_code"),
                            json_get_flag(call->request->body, "by_handler"));
    return reply_job(call, 0);
}

int route_begin_segment(Call *call) {
    return call_has_had_look(call) ? reply_job(call, control_segment(call->job, call->error)) : 0;
}

int route_report_exit(Call *call) {
    Request *request = call->request;
    if (!call_has_had_look(call))
        return 0;
    if (!request->has_waited)
        ending_take_exit(call->job, json_get_number(request->body, "exit_code"),
                         json_get_number(request->body, "signal"));
    request->has_waited = true;
    return ending_is_unsettled(call->job) ? wait_for_change(call) : reply_job(call, 0);
}

int route_count_step(Call *call) {
    const Caller *caller = &call->request->caller;
    const json_t *step = json_object_get(call->request->body, "step");
    if (step && (!json_is_integer(step) || json_integer_value(step) < 0 || json_integer_value(step) > JOB_LAST_STEP))
        return error_set(call->error, -EINVAL, "step must be a whole number from 0 to %lld", JOB_LAST_STEP);
    Job *job = call->job ?: registry_find_process(&call->guard->registry, caller->pid, NULL);
    if (!job || !job->live || !access_owns(caller, job->record->owner_uid))
        return error_set(call->error, -ENOENT, "there is no running job to count a step for");
    steps_count(job, caller->pid, step ? json_number_value(step) : NAN);
    call->reply->json = json_pack("{s:s, s:o}", "id", job->record->id, "step", json_whole(job->live->row.step));
    return 0;
}

int route_trim_job(Call *call) {
    Job *job = call->job;
    int r = call->request->has_waited ? 0 : trim_request(job, call->error);
    call->request->has_waited = true;
    if (r < 0)
        return r;
    if (trim_is_open(job))
        return wait_for_change(call);
    call->reply->json = json_pack("{s:o}", "returned_bytes", json_whole(trim_returned_bytes(job)));
    return 0;
}

static int parse_moment(const Call *call, Moment *ret) {
    const Record *record = call->job->record;
    const char *name = json_get_text(call->request->query, "at");
    int at = *name ? text_find(name, moment_names, MOMENTS) : record->state == JOB_FINISHED ? AT_END : AT_NOW;
    *ret = (Moment)at;
    if (at < 0)
        return error_set(call->error, -EINVAL, "at: '%.60s' is not one of now, peak, end", name);
    if (at == AT_NOW && !call->job->live)
        return error_set(call->error, -EBUSY, "%s has finished; ask for its peak or its end", record->id);
    if (at == AT_END && !record->outcome)
        return error_set(call->error, -EBUSY, "%s has not ended; ask for now or its peak", record->id);
    return 0;
}

int route_get_top(Call *call) {
    Job *job = call->job;
    Moment at;
    int r = parse_moment(call, &at);
    if (r < 0)
        return r;
    if (at == AT_NOW && !call->request->has_waited) {
        top_request(job);
        if (strcmp(call->request->method, "POST") == 0)
            holders_ask(job);
    }
    call->request->has_waited = true;
    if (at == AT_NOW && (top_is_requested(job) || holders_are_awaited(job)))
        return wait_for_change(call);
    CLEANUP(breakdown_destroy) Breakdown *breakdown = top_at(job, at);
    call->reply->json =
        fields_write(&breakdown_schema, breakdown, DETAIL_FULL,
                     json_pack("{s:s, s:O?}", "job_id", job->record->id, "source_lines", job->record->source_lines));
    return 0;
}

int route_get_sites(Call *call) {
    const SiteHistory *history = call->job->record->site_history;
    call->reply->json = history ? fields_to_json(&site_history_schema, history, DETAIL_FULL)
                                : json_pack("{s:[], s:[]}", "sites", "rows");
    return 0;
}

int route_take_source_lines(Call *call) {
    source_take_lines(call->job->record, call->request->body);
    job_touch(call->job);
    call->reply->json = json_incref(call->job->record->source_lines);
    return 0;
}

int route_list_stacks(Call *call) {
    call->reply->json = json_pack("{s:o}", "stacks", symbols_list_unknown(call->job));
    return 0;
}

int route_take_symbols(Call *call) {
    if (call->job->live) {
        inquiry_note_no_recorder(call->job, json_get_text(call->request->body, "no_recorder"));
        symbols_take_names(call->job, json_object_get(call->request->body, "frames"));
    }
    return route_list_stacks(call);
}

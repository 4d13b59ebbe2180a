#include "control/planning.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "control/history.h"
#include "guard/figures.h"
#include "record/comparison.h"
#include "record/sizing.h"

/* A job's record with its figures, which one that runs does not keep there. */
typedef struct Snapshot {
    Record record;
    bool owns_figures;
} Snapshot;

static Snapshot take_snapshot(const Job *job) {
    Snapshot snapshot = {*job->record, job->live != NULL};
    if (job->live) {
        figures_take(job, DETAIL_BRIEF, &snapshot.record.figures);
        figures_add_overall(job, &snapshot.record.figures);
    }
    return snapshot;
}

static void snapshot_finish(Snapshot *snapshot) {
    if (snapshot->owns_figures)
        fields_finish(&figures_schema, &snapshot->record.figures);
}

static int parse_horizon(const json_t *query, Horizon *ret, Error *error) {
    const char *steps_text = json_get_text(query, "steps"), *time_text = json_get_text(query, "for");
    int64_t steps = 0;
    *ret = (Horizon){NAN, NAN};
    if (*steps_text && *time_text)
        return error_set(error, -EINVAL, "give either the steps or the time, and not both");
    if (*steps_text && integer_parse(steps_text, 1, JOB_LAST_STEP, &steps, error) < 0)
        return error_set(error, -EINVAL, "steps: %s", error->text);
    if (*time_text && duration_parse(time_text, &ret->seconds, error) < 0)
        return error_set(error, -EINVAL, "for: %s", error->text);
    ret->steps = steps > 0 ? (double)steps : NAN;
    return 0;
}

static int latest_first(const void *left, const void *right) {
    double a = (*(Record *const *)left)->started_unix_s, b = (*(Record *const *)right)->started_unix_s;
    return (a < b) - (a > b);
}

int route_size_job(Call *call) {
    const Record *record = call->job->record;
    Horizon horizon;
    if (parse_horizon(call->request->query, &horizon, call->error) < 0)
        return -EINVAL;
    Query query = call_query(QUERY_RUNS, record->owner_uid, record->id);
    query.limit = SIZING_MAX_RUNS - 1;
    if (!call_has_stored(call, query))
        return 0;
    CLEANUP(list_finish) List earlier = {0}; /* finding the job has loaded the stored ones */
    FOR_EACH_JOB (other, &call->guard->registry)
        if (!other->live && other->record->started_unix_s < record->started_unix_s &&
            sizing_is_same_command(other->record, record))
            list_append(&earlier, other->record);
    if (earlier.count >= SIZING_MAX_RUNS) {
        qsort(earlier.items, earlier.count, sizeof *earlier.items, latest_first);
        earlier.count = SIZING_MAX_RUNS - 1;
    }
    CLEANUP(snapshot_finish) Snapshot snapshot = take_snapshot(call->job);
    return sizing_make(&snapshot.record, &earlier, horizon, &call->reply->json, call->error);
}

int route_compare_jobs(Call *call) {
    const Request *request = call->request;
    const char *names[] = {json_get_text(request->query, "a"), json_get_text(request->query, "b")};
    if (!*names[0] || !*names[1])
        return error_set(call->error, -EINVAL, "a and b must each name a job");
    uid_t uid = request->caller.uid;
    Query query = call_query(QUERY_TWO_JOBS, uid == 0 ? QUERY_ANY_OWNER : (int64_t)uid, names[0]);
    snprintf(query.other_text, sizeof query.other_text, "%s", names[1]);
    if (!call_has_stored(call, query))
        return 0;
    history_load(call->guard, &call->request->stored);
    Job *jobs[2];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        int r = registry_find(&call->guard->registry, names[i], uid, &jobs[i], call->error);
        if (r < 0)
            return call_check_stored(call) ?: r;
    }
    CLEANUP(snapshot_finish) Snapshot a = take_snapshot(jobs[0]), b = take_snapshot(jobs[1]);
    call->reply->json = comparison_make(&a.record, &b.record);
    return 0;
}

/* As much of each one's document as the totals need. */
static char *describe_jobs_in_memory(const Registry *registry, int64_t owner) {
    json_auto_t *documents = json_array();
    FOR_EACH_JOB (job, registry) {
        const Record *record = job->record;
        if (owner != QUERY_ANY_OWNER && record->owner_uid != owner)
            continue;
        json_array_append_new(
            documents,
            json_pack("{s:{s:s, s:I, s:s?, s:o, s:O?, s:o, s:o, s:o, s:o, s:o, s:s?, s:o}}", "job", "id", record->id,
                      "owner_uid", (json_int_t)record->owner_uid, "user", record->user, "name", json_text(record->name),
                      "labels", record->labels, "started_unix_s", json_figure(record->started_unix_s), "elapsed_s",
                      json_figure(job->live ? job->live->row.t : record->figures.elapsed_s), "peak_bytes",
                      json_whole(job->live ? job_memory(job)->peak : record->figures.peak_bytes), "byte_seconds",
                      json_whole(record->byte_seconds), "usage",
                      fields_to_json(&usage_schema, record->usage, DETAIL_STORED), "ended_by",
                      ended_by_name(record->ended_by), "outcome",
                      fields_to_json(&outcome_schema, record->outcome, DETAIL_PUBLIC)));
    }
    return must(json_dumps(documents, JSON_COMPACT | JSON_DIGITS));
}

int route_get_usage(Call *call) {
    const Request *request = call->request;
    const char *by = *json_get_text(request->query, "by") ? json_get_text(request->query, "by") : "user";
    if (strcmp(by, "user") != 0 && strcmp(by, "name") != 0 && !(text_starts_with(by, "label:") && by[6]))
        return error_set(call->error, -EINVAL, "by: '%.60s' is not one of user, name, label:KEY", by);
    Query query =
        call_query(QUERY_USAGE, request->caller.uid == 0 ? QUERY_ANY_OWNER : (int64_t)request->caller.uid, by);
    char *rest;
    query.since_unix_s = strtod(json_get_text(request->query, "since_unix_s"), &rest);
    if (*rest || !isfinite(query.since_unix_s))
        return error_set(call->error, -EINVAL, "since_unix_s: it must be a number of seconds since 1970");
    if (!call_has_stored(call, query)) {
        call->reply->text = describe_jobs_in_memory(&call->guard->registry, query.owner);
        return 0;
    }
    int r = call_check_stored(call);
    if (r >= 0)
        call->reply->json = json_pack("{s:O}", "items", request->stored.totals);
    return r;
}

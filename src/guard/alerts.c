#include "guard/alerts.h"

#include <math.h>

#include "base/clock.h"
#include "record/evidence.h"

#define URGENT_S 3600.0
#define CRITICAL_S 300.0
/* A restarted daemon has only the stored rows, and may need a while to see the same leak again. */
#define RESTORED_PATIENCE_S 120.0

uint64_t alert_changes;

json_t *alert_raise(json_t *list, const Job *job, const char *kind, const char *message) {
    double now = clock_unix_s();
    json_t *alert = must(json_pack("{s:o, s:s?, s:s?, s:s, s:s, s:s, s:o, s:n, s:n, s:n, s:n, s:n, s:o, s:n}", "id",
                                   json_sprintf("a-%llx", (unsigned long long)(now * 1e6)), "job_id",
                                   job ? job->id : NULL, "job_name", job ? job_name(job) : NULL, "kind", kind,
                                   "resource", resource_kind_name(RESOURCE_MEMORY), "state", "open", "message",
                                   json_text(message), "verdict", "evidence", "rate_per_s", "per_step", "eta_s",
                                   "raised_unix_s", json_figure(now), "closed_unix_s"));
    json_object_update_new(alert,
                           json_pack("{s:n, s:n, s:s, s:b}", "cause", "device", "level", "critical", "muted", false));
    alert_changes++;
    json_push_bounded(list, json_incref(alert), JOB_MAX_ALERTS);
    return alert;
}

void alert_name_resource(json_t *alert, const Resource *resource) {
    json_object_update_new(alert, json_pack("{s:s, s:s?}", "resource", resource_kind_name(resource->kind), "device",
                                            resource->device.text[0] ? resource->device.text : NULL));
}

void alert_close(json_t **alert, const char *state) {
    if (!*alert)
        return;
    json_object_set_new(*alert, "state", json_string(state));
    json_object_set_new(*alert, "closed_unix_s", json_figure(clock_unix_s()));
    json_decref(*alert);
    *alert = NULL;
    alert_changes++;
}

static void raise_or_refresh(Job *job, const Resource *resource) {
    const Assessment *assessment = &resource->detector.assessment;
    const Forecast *forecast = &assessment->forecast;
    const char *verdict = verdict_name(assessment->verdict);
    Text headline = evidence_headline(resource), reasons = evidence_reasons(resource);
    if (job->state == JOB_PAUSED && !isnan(forecast->eta_s))
        text_append(&headline, " after it is resumed");
    const Rank *rank = job_leaking_rank(job, resource);
    if (rank)
        text_append(&headline, "; it is rank %d that grows", rank->number);
    else if (job->live->ranks.count > 1 && resource_is_bytes(resource))
        text_append(&reasons, "; it is in no one rank");
    json_t **alert = &job->live->alerts[resource->index];
    bool news = !*alert || (assessment->verdict == VERDICT_RUNAWAY && !json_text_is(*alert, "kind", verdict));
    int level = assessment->verdict == VERDICT_RUNAWAY || forecast->eta_s < CRITICAL_S ? 2 : forecast->eta_s < URGENT_S;
    bool escalates = *alert && level > alert_level(*alert);
    if (!*alert) {
        *alert = alert_raise(json_object_get(job->facts, "alerts"), job, verdict, "");
        job->live->stored_s = -INFINITY; /* the alert must not be stored without the rows that it rests on */
    }
    if (news || escalates)
        json_object_set_new(*alert, "level", json_string(alert_level_name(level)));
    if (escalates && !news && !json_get_flag(*alert, "muted"))
        job_event(job, "escalate", "is running short of time: it %s", headline.text);
    job->revision += escalates;
    if (news) {
        json_object_set_new(*alert, "kind", json_string(verdict));
        json_t *event = job_event(job, verdict, "%s", headline.text);
        json_object_set_new(event, "evidence", json_text(reasons.text));
        alert_name_resource(event, resource);
    }
    alert_name_resource(*alert, resource);
    json_object_set_new(*alert, "rank", rank ? json_integer(rank->number) : json_null());
    json_object_update_new(*alert, json_pack("{s:s, s:o, s:o, s:o, s:o, s:o}", "verdict", verdict, "message",
                                             json_sprintf("%s %s", job_name(job), headline.text), "evidence",
                                             json_text(reasons.text), "rate_per_s", json_figure(forecast->rate_per_s),
                                             "per_step", json_figure(forecast->per_step), "eta_s",
                                             json_figure(forecast->eta_s)));
}

void alerts_update(Job *job) {
    Live *live = job->live;
    /* Growth that has stopped under a brake has not stopped by itself. */
    bool unbraked = job->state == JOB_RUNNING;
    bool is_sure = live->restored_s == 0 || live->clock_s - live->restored_s > RESTORED_PATIENCE_S;
    FOR_EACH_RESOURCE (resource, live->monitor) {
        /* A leak of tensors shows in the driver's figure too, and is one leak. */
        bool is_told = resource->twin && live->alerts[resource->twin->index] && !live->alerts[resource->index];
        if (is_told && resource_outruns_twin(resource)) {
            live->alerts[resource->index] = live->alerts[resource->twin->index];
            live->alerts[resource->twin->index] = NULL;
            is_told = false;
        }
        if (isnan(resource->used) || is_told || (job->state == JOB_ENDING && live->alerts[resource->index]))
            continue;
        if (verdict_is_alarm(resource->detector.assessment.verdict)) {
            raise_or_refresh(job, resource);
        } else if (live->alerts[resource->index] && unbraked && is_sure) {
            bool has_room_again = json_text_is(live->alerts[resource->index], "verdict", "runaway") &&
                                  pace_rate(&resource->detector.pace, 1, 3) > resource->detector.min_growth;
            alert_close(&live->alerts[resource->index], "resolved");
            double plateau = resource->detector.assessment.forecast.plateau;
            job_event(job, "resolved", "%s %s%s; the alert is resolved",
                      !isnan(plateau)  ? "will level off near"
                      : has_room_again ? "is no longer about to run out, at"
                                       : "has stopped growing, at",
                      evidence_amount(resource, isnan(plateau) ? resource->used : plateau).text,
                      evidence_place(resource).text);
        }
    }
    if (live->limit_alert && unbraked && !live->ladder.limit_answered) {
        alert_close(&live->limit_alert, "resolved");
        job->revision++;
    }
}

void alerts_end(Job *job) {
    for (size_t i = 0; i < MONITOR_MAX_RESOURCES; i++)
        alert_close(&job->live->alerts[i], "ended");
    alert_close(&job->live->limit_alert, "ended");
}

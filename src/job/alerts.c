#include "job/alerts.h"

#include <math.h>

#include "base/clock.h"
#include "detect/evidence.h"

json_t *alert_raise(json_t *list, const Job *job, const char *kind, const char *message) {
    double now = clock_unix_s();
    json_t *alert = must(json_pack("{s:o, s:s?, s:s?, s:s, s:s, s:s, s:o, s:n, s:n, s:n, s:n, s:n, s:o, s:n}", "id",
                                   json_sprintf("a-%llx", (unsigned long long)(now * 1e6)), "job_id",
                                   job ? job->id : NULL, "job_name", job ? job_name(job) : NULL, "kind", kind,
                                   "resource", resource_kind_name(RESOURCE_MEMORY), "state", "open", "message",
                                   json_text(message), "verdict", "evidence", "rate_per_s", "per_step", "eta_s",
                                   "raised_unix_s", json_figure(now), "closed_unix_s"));
    json_object_set_new(alert, "cause", json_null());
    json_push_bounded(list, json_incref(alert), JOB_MOST_ALERTS);
    return alert;
}

void alert_close(json_t **alert, const char *state) {
    if (!*alert)
        return;
    json_object_set_new(*alert, "state", json_string(state));
    json_object_set_new(*alert, "closed_unix_s", json_figure(clock_unix_s()));
    json_decref(*alert);
    *alert = NULL;
}

static void raise_or_refresh(Job *job, const Resource *resource) {
    const Assessment *assessment = &resource->detector.assessment;
    const Forecast *forecast = &assessment->forecast;
    const char *verdict = verdict_name(assessment->verdict);
    Text headline = evidence_headline(resource), reasons = evidence_reasons(resource);
    json_t **alert = &job->live->alerts[resource->kind];
    bool news = !*alert || (assessment->verdict == VERDICT_RUNAWAY && !json_text_is(*alert, "kind", verdict));
    if (!*alert)
        *alert = alert_raise(json_object_get(job->facts, "alerts"), job, verdict, "");
    if (news) {
        json_object_set_new(*alert, "kind", json_string(verdict));
        json_object_set_new(job_event(job, verdict, "%s", headline.text), "evidence", json_text(reasons.text));
    }
    json_object_update_new(
        *alert, json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o}", "resource", resource_kind_name(resource->kind),
                          "verdict", verdict, "message", json_sprintf("%s %s", job_name(job), headline.text),
                          "evidence", json_text(reasons.text), "rate_per_s", json_figure(forecast->rate_per_s),
                          "per_step", json_figure(forecast->per_step), "eta_s", json_figure(forecast->eta_s)));
}

void alerts_update(Job *job) {
    Live *live = job->live;
    /* Growth that has stopped under a brake has not stopped by itself. */
    bool unbraked = job->state == JOB_RUNNING;
    for (const Resource *resource = live->monitor->resources; resource < live->monitor->resources + RESOURCE_COUNT;
         resource++) {
        if (verdict_is_alarm(resource->detector.assessment.verdict)) {
            raise_or_refresh(job, resource);
        } else if (live->alerts[resource->kind] && unbraked) {
            alert_close(&live->alerts[resource->kind], "resolved");
            double plateau = resource->detector.assessment.forecast.plateau;
            job_event(job, "resolved", "%s %s; the alert is resolved",
                      isnan(plateau) ? "has stopped growing, at" : "will level off near",
                      evidence_amount(resource->kind, isnan(plateau) ? resource->used : plateau).text);
        }
    }
    if (live->limit_alert && unbraked && !live->ladder.limit_answered) {
        alert_close(&live->limit_alert, "resolved");
        job->revision++;
    }
}

void alerts_end(Job *job) {
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        alert_close(&job->live->alerts[i], "ended");
    alert_close(&job->live->limit_alert, "ended");
}

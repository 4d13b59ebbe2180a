#include "guard/alerts.h"

#include <math.h>
#include <string.h>

#include "guard/explain.h"
#include "record/evidence.h"

#define WARNING_S (7 * 86400.0)
#define URGENT_S 3600.0
#define CRITICAL_S 300.0
/* A restarted daemon has only the stored rows, and may need a while to see the same leak again. */
#define RESTORED_PATIENCE_S 120.0

typedef struct OpenAlerts {
    Alert *of_resource[MONITOR_MAX_RESOURCES], *of_limit;
    double restored_s; /* 0 unless an earlier daemon had the job */
} OpenAlerts;

void alerts_start(Job *job) {
    job->live->alerts = must(calloc(1, sizeof(OpenAlerts)));
}

static void close_alert(Job *job, Alert **alert, AlertState state) {
    if (*alert)
        job_touch(job);
    alert_close(alert, state);
}

void alerts_finish(Job *job) {
    AUTO_FREE OpenAlerts *open = job->live->alerts;
    for (size_t i = 0; i < MONITOR_MAX_RESOURCES; i++)
        close_alert(job, &open->of_resource[i], ALERT_ENDED);
    close_alert(job, &open->of_limit, ALERT_ENDED);
}

static AlertLevel level_of(const Assessment *assessment) {
    if (assessment->verdict == VERDICT_RUNAWAY || assessment->forecast.eta_s < CRITICAL_S)
        return LEVEL_CRITICAL;
    double eta_s = assessment->forecast.eta_s;
    return eta_s < URGENT_S ? LEVEL_URGENT : eta_s > WARNING_S ? LEVEL_INFO : LEVEL_WARNING;
}

static Text with_name(const Job *job, const char *rest) {
    Text text = {""};
    text_append(&text, "%s %s", job->record->name, rest);
    return text;
}

static void raise_or_refresh(Job *job, const Resource *resource) {
    const Assessment *assessment = &resource->detector.assessment;
    const Forecast *forecast = &assessment->forecast;
    Text headline = evidence_headline(resource, job->record->state == JOB_PAUSED), reasons = evidence_reasons(resource);
    const Rank *rank = job_leaking_rank(job, resource);
    if (rank)
        text_append(&headline, "; it is rank %d that grows", rank->number);
    else if (job->live->ranks.count > 1 && resource_is_bytes(resource))
        text_append(&reasons, "; it is in no one rank");
    AlertKind kind = assessment->verdict == VERDICT_RUNAWAY ? ALERT_RUNAWAY : ALERT_LEAK;
    AlertLevel level = level_of(assessment);
    Alert *alert = job->live->alerts->of_resource[resource->index];
    bool is_new = !alert || (kind == ALERT_RUNAWAY && alert->kind != kind), escalates = alert && level > alert->level;
    if (!alert) {
        alert = job->live->alerts->of_resource[resource->index] = record_raise_alert(job->record, kind, "");
        job_want_series_saved(job); /* the alert must not be stored without the rows that it rests on */
    }
    if (is_new || escalates) {
        alert->level = level;
        job_touch(job);
    }
    if (escalates && !is_new && !alert->muted)
        job_event(job, EVENT_ESCALATE, "%s: it %s",
                  level > LEVEL_WARNING ? "is running short of time" : "has less than a week left", headline.text);
    if (is_new) {
        alert->kind = kind;
        Event *event = job_event(job, kind == ALERT_RUNAWAY ? EVENT_RUNAWAY : EVENT_LEAK, "%s", headline.text);
        field_set_text(&event->evidence, reasons.text);
        event_set_resource(event, resource);
    }
    alert_set_resource(alert, resource);
    alert->rank = rank ? (double)rank->number : NAN;
    alert->verdict = assessment->verdict;
    field_set_text(&alert->message, with_name(job, headline.text).text);
    field_set_text(&alert->evidence, reasons.text);
    alert->rate_per_s = forecast->rate_per_s;
    alert->per_step = forecast->per_step;
    alert->eta_s = forecast->eta_s;
}

void alerts_update(Job *job) {
    Live *live = job->live;
    OpenAlerts *open = live->alerts;
    /* Growth that has stopped under a brake has not stopped by itself. */
    bool unbraked = job->record->state == JOB_RUNNING;
    bool is_sure = open->restored_s == 0 || live->clock_s - open->restored_s > RESTORED_PATIENCE_S;
    FOR_EACH_RESOURCE (resource, live->monitor) {
        /* A leak of tensors shows in the driver's figure too, and is one leak. */
        bool is_told =
            resource->sibling && open->of_resource[resource->sibling->index] && !open->of_resource[resource->index];
        if (is_told && resource_outruns_sibling(resource)) {
            open->of_resource[resource->index] = open->of_resource[resource->sibling->index];
            open->of_resource[resource->sibling->index] = NULL;
            is_told = false;
        }
        if (isnan(resource->used) || is_told ||
            (job->record->state == JOB_ENDING && open->of_resource[resource->index]))
            continue;
        if (verdict_is_alarm(resource->detector.assessment.verdict)) {
            raise_or_refresh(job, resource);
        } else if (open->of_resource[resource->index] && unbraked && is_sure) {
            bool has_room_again = open->of_resource[resource->index]->verdict == VERDICT_RUNAWAY &&
                                  pace_recent_rate(&resource->detector.pace) > resource->detector.min_growth;
            alert_close(&open->of_resource[resource->index], ALERT_RESOLVED);
            double plateau = resource->detector.assessment.forecast.plateau;
            job_event(job, EVENT_RESOLVED, "%s %s%s; the alert is resolved",
                      !isnan(plateau)  ? "will level off near"
                      : has_room_again ? "is no longer about to run out, at"
                                       : "has stopped growing, at",
                      evidence_amount(resource, isnan(plateau) ? resource->used : plateau).text,
                      evidence_place(resource).text);
        }
    }
    if (unbraked && !live->ladder.limit_answered)
        close_alert(job, &open->of_limit, ALERT_RESOLVED);
    const Resource *full = unbraked && open->of_limit ? monitor_over_limit(live->monitor) : NULL;
    if (full && open->of_limit->kind == ALERT_LIMIT && job->options.policy.on_limit == RESPONSE_ALERT)
        field_set_text(&open->of_limit->message, with_name(job, explain_running_on(full).text).text);
}

bool alerts_has_open(const Job *job, const Resource *resource) {
    return job->live->alerts->of_resource[resource->index] != NULL;
}

void alerts_raise_limit(Job *job, AlertKind kind, const char *message) {
    OpenAlerts *open = job->live->alerts;
    if (open->of_limit)
        return;
    open->of_limit = record_raise_alert(job->record, kind, with_name(job, message).text);
    alert_set_resource(open->of_limit, job_subject(job));
    job_touch(job);
}

void alerts_set_cause(Job *job, const Cause *cause) {
    FOR_EACH_RESOURCE (resource, job->live->monitor)
        if (resource_is_bytes(resource) && alerts_has_open(job, resource))
            cause_set(&job->live->alerts->of_resource[resource->index]->cause, cause);
    job_touch(job);
}

void alerts_resolve_growth(Job *job) {
    for (size_t i = 0; i < MONITOR_MAX_RESOURCES; i++)
        close_alert(job, &job->live->alerts->of_resource[i], ALERT_RESOLVED);
}

/* NULL if its resource is gone. */
static Alert **slot_of(const Live *live, const Alert *alert) {
    FOR_EACH_RESOURCE (resource, live->monitor)
        if (alert->resource == resource->kind && strcmp(alert->device.text, resource->device.text) == 0)
            return (int)alert->verdict == ENUM_NONE ? &live->alerts->of_limit
                                                    : &live->alerts->of_resource[resource->index];
    return NULL;
}

void alerts_reopen(Job *job) {
    if (job->live)
        job->live->alerts->restored_s = job->live->clock_s;
    FOR_EACH_ITEM (Alert, alert, &job->record->alerts) {
        Alert **slot = job->live ? slot_of(job->live, alert) : NULL;
        if (alert->state == ALERT_OPEN && slot && !*slot)
            *slot = alert;
        else if (alert->state == ALERT_OPEN)
            close_alert(job, &(Alert *){alert}, ALERT_ENDED);
    }
}

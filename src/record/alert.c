#include "record/alert.h"

#include <assert.h>
#include <string.h>

#include "base/clock.h"

#define MAX_ALERTS 50

static const char *const kind_names[] = {"leak", "runaway", "limit", "reserve", "out_of_memory", NULL};
static const char *const level_names[] = {"info", "warning", "urgent", "critical", NULL};
static const char *const state_names[] = {"open", "resolved", "ended", NULL};

static const Field fields[] = {
    FIELD(Alert, id, FIELD_CHARS),
    FIELD(Alert, job_id, FIELD_CHARS),
    FIELD(Alert, job_name, FIELD_TEXT),
    FIELD(Alert, kind, FIELD_ENUM, .names = kind_names),
    FIELD(Alert, level, FIELD_ENUM, .names = level_names),
    FIELD(Alert, state, FIELD_ENUM, .names = state_names),
    FIELD(Alert, muted, FIELD_FLAG),
    FIELD(Alert, resource, FIELD_ENUM, .names = resource_kind_names),
    FIELD(Alert, device, FIELD_CHARS),
    FIELD(Alert, verdict, FIELD_ENUM, .names = verdict_names),
    FIELD(Alert, rate_per_s, FIELD_FIGURE),
    FIELD(Alert, per_step, FIELD_FIGURE),
    FIELD(Alert, eta_s, FIELD_FIGURE),
    FIELD(Alert, raised_unix_s, FIELD_FIGURE),
    FIELD(Alert, closed_unix_s, FIELD_FIGURE),
    FIELD(Alert, rank, FIELD_WHOLE, DETAIL_BRIEF),
    FIELD(Alert, message, FIELD_TEXT, DETAIL_BRIEF),
    FIELD(Alert, evidence, FIELD_TEXT, DETAIL_BRIEF),
    FIELD(Alert, outcome, FIELD_TEXT, DETAIL_BRIEF, .is_optional = true),
    FIELD(Alert, cause, FIELD_OBJECT, DETAIL_BRIEF, .schema = &cause_schema),
};
const Schema alert_schema = SCHEMA(Alert, fields);

static void make_room(List *alerts) {
    for (size_t i = 0; i < alerts->count && alerts->count >= MAX_ALERTS; i++)
        if (((Alert *)alerts->items[i])->state != ALERT_OPEN)
            fields_destroy(&alert_schema, list_remove(alerts, i));
}

Alert *alert_raise(List *alerts, AlertKind kind, const char *message) {
    Alert *alert = fields_create(&alert_schema);
    alert->raised_unix_s = clock_unix_s();
    snprintf(alert->id, sizeof alert->id, "a-%llx", (unsigned long long)(alert->raised_unix_s * 1e6));
    alert->kind = kind;
    alert->level = LEVEL_CRITICAL;
    alert->state = ALERT_OPEN;
    alert->resource = RESOURCE_MEMORY;
    field_set_text(&alert->message, message);
    make_room(alerts);
    list_append(alerts, alert);
    return alert;
}

void alert_set_resource(Alert *alert, const Resource *resource) {
    alert->resource = resource->kind;
    alert->device = resource->device;
}

void alert_close(Alert **alert, AlertState state) {
    if (!*alert)
        return;
    assert((*alert)->state == ALERT_OPEN && state != ALERT_OPEN);
    (*alert)->state = state;
    (*alert)->closed_unix_s = clock_unix_s();
    *alert = NULL;
}

Alert *alert_find(const List *alerts, const char *id) {
    FOR_EACH_ITEM (Alert, alert, alerts)
        if (strcmp(alert->id, id) == 0)
            return alert;
    return NULL;
}

void alerts_complete(List *alerts) {
    FOR_EACH_ITEM (Alert, alert, alerts) {
        if ((int)alert->kind == ENUM_NONE)
            alert->kind = ALERT_LEAK;
        if ((int)alert->level == ENUM_NONE)
            alert->level = LEVEL_WARNING;
        if ((int)alert->state == ENUM_NONE)
            alert->state = ALERT_ENDED;
        if ((int)alert->resource == ENUM_NONE)
            alert->resource = RESOURCE_MEMORY;
    }
}

List alerts_from_json(const json_t *array) {
    List alerts = fields_list_from_json(&alert_schema, array);
    alerts_complete(&alerts);
    return alerts;
}

void alerts_destroy(List *alerts) {
    fields_list_finish(&alert_schema, alerts);
}

const char *alert_kind_name(AlertKind kind) {
    return kind_names[kind];
}

const char *alert_level_name(AlertLevel level) {
    return level_names[level];
}

const char *alert_state_name(AlertState state) {
    return state_names[state];
}

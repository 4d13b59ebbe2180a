#include "record/record.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"

#define MAX_EVENTS 200
#define MAX_EARLIER_CAUSES 8

static const char *const state_names[] = {"running", "throttled", "paused", "ending", "finished", NULL};
static const char *const mode_names[] = {"run", "watch", "cgroup", "adopted", NULL};
static const char *const ended_by_names[] = {REASON_NAMES, "kernel", NULL};
_Static_assert(COUNT_OF(ended_by_names) == ENDED_BY_KERNEL + 2, "the kernel comes after the last reason");

static const Field scope_fields[] = {
    FIELD(ScopeNote, unit, FIELD_TEXT),
    FIELD(ScopeNote, user_manager, FIELD_FLAG),
    FIELD(ScopeNote, absence, FIELD_TEXT),
};
static const Schema scope_schema = SCHEMA(ScopeNote, scope_fields);

static const Field usage_fields[] = {
    FIELD(Usage, byte_seconds, FIELD_FIGURE),
    FIELD(Usage, limit_byte_seconds, FIELD_FIGURE),
    FIELD(Usage, gpu_byte_seconds, FIELD_FIGURE),
    FIELD(Usage, gpu_limit_byte_seconds, FIELD_FIGURE),
};
const Schema usage_schema = SCHEMA(Usage, usage_fields);

static const Field fields[] = {
    FIELD(Record, id, FIELD_CHARS),
    FIELD(Record, parent_id, FIELD_CHARS),
    FIELD(Record, name, FIELD_TEXT),
    FIELD(Record, owner_uid, FIELD_UID),
    FIELD(Record, user, FIELD_TEXT),
    FIELD(Record, state, FIELD_ENUM, .names = state_names),
    FIELD(Record, started_unix_s, FIELD_FIGURE),
    FIELD(Record, finished_unix_s, FIELD_FIGURE),
    FIELD(Record, ended_by, FIELD_ENUM, .names = ended_by_names),
    FIELD(Record, outcome, FIELD_OBJECT, .schema = &outcome_schema),
    FIELD(Record, mode, FIELD_ENUM, DETAIL_BRIEF, .names = mode_names),
    FIELD(Record, pid, FIELD_INT, DETAIL_BRIEF),
    FIELD(Record, cgroup, FIELD_TEXT, DETAIL_BRIEF),
    FIELD(Record, rule, FIELD_TEXT, DETAIL_BRIEF),
    FIELD(Record, run, FIELD_TEXT, DETAIL_BRIEF, .is_optional = true),
    FIELD(Record, scope, FIELD_OBJECT, DETAIL_BRIEF, .schema = &scope_schema),
    FIELD(Record, command, FIELD_JSON, DETAIL_BRIEF),
    FIELD(Record, labels, FIELD_JSON, DETAIL_BRIEF),
    FIELD(Record, settings, FIELD_JSON, DETAIL_BRIEF),
    FIELD(Record, terms, FIELD_JSON, DETAIL_BRIEF, .is_optional = true),
    FIELD(Record, settings_stale, FIELD_FLAG, DETAIL_BRIEF, .is_optional = true),
    FIELD(Record, segment_s, FIELD_FIGURE, DETAIL_BRIEF, .is_optional = true),
    FIELD(Record, restarts, FIELD_INT, DETAIL_BRIEF),
    FIELD(Record, checkpoints, FIELD_INT, DETAIL_BRIEF),
    FIELD(Record, survivors, FIELD_INT, DETAIL_BRIEF),
    FIELD(Record, exit_code, FIELD_WHOLE, DETAIL_BRIEF),
    FIELD(Record, exit_signal, FIELD_WHOLE, DETAIL_BRIEF),
    FIELD(Record, byte_seconds, FIELD_WHOLE, DETAIL_BRIEF),
    FIELD(Record, uncounted_bytes, FIELD_WHOLE, DETAIL_BRIEF, .is_optional = true),
    FIELD(Record, gpu_unreleased_bytes, FIELD_WHOLE, DETAIL_BRIEF, FIELD_IF(Record, has_checked_gpu_release)),
    FIELD(Record, probe_offered, FIELD_FLAG, DETAIL_BRIEF),
    FIELD(Record, is_native, FIELD_FLAG, DETAIL_BRIEF),
    FIELD(Record, has_python, FIELD_FLAG, DETAIL_BRIEF),
    FIELD(Record, no_recorder, FIELD_TEXT, DETAIL_BRIEF, .is_optional = true),
    FIELD(Record, probe_notes, FIELD_JSON, DETAIL_BRIEF),
    FIELD(Record, probe_counters, FIELD_JSON, DETAIL_BRIEF),
    FIELD(Record, cause, FIELD_OBJECT, DETAIL_BRIEF, .schema = &cause_schema),
    FIELD(Record, earlier_causes, FIELD_LIST, DETAIL_FULL, .schema = &cause_schema),
    FIELD(Record, events, FIELD_LIST, DETAIL_FULL, .schema = &event_schema),
    FIELD(Record, alerts, FIELD_LIST, DETAIL_FULL, .schema = &alert_schema),
    FIELD(Record, top_at_peak, FIELD_OBJECT, DETAIL_FULL, .schema = &breakdown_schema),
    FIELD(Record, top_at_end, FIELD_OBJECT, DETAIL_FULL, .schema = &breakdown_schema),
    FIELD(Record, source_lines, FIELD_JSON, DETAIL_FULL),
    FIELD(Record, site_history, FIELD_OBJECT, DETAIL_STORED, .is_optional = true, .schema = &site_history_schema),
    FIELD(Record, directory, FIELD_TEXT, DETAIL_STORED, .is_optional = true),
    FIELD(Record, allocation_bytes, FIELD_WHOLE, DETAIL_STORED, .is_optional = true),
    FIELD(Record, usage, FIELD_OBJECT, DETAIL_STORED, .is_optional = true, .schema = &usage_schema),
    FIELD(Record, incidents, FIELD_LIST, DETAIL_STORED, .schema = &incident_schema),
    FIELD(Record, revision, FIELD_COUNT, DETAIL_FULL),
    FIELD(Record, paused_unix_s, FIELD_FIGURE, DETAIL_STORED, .is_optional = true),
    FIELD(Record, was_signalled, FIELD_FLAG, DETAIL_STORED, .is_optional = true),
    FIELD(Record, had_kernel_kill, FIELD_FLAG, DETAIL_STORED, .is_optional = true),
};
static const Schema schema = SCHEMA(Record, fields);

Record *record_create(const char *id, uid_t owner) {
    Record *record = fields_create(&schema);
    fields_read(&figures_schema, &record->figures, NULL);
    snprintf(record->id, sizeof record->id, "%s", id);
    record->owner_uid = owner;
    record->state = JOB_RUNNING;
    record->mode = MODE_WATCH;
    record->started_unix_s = round(clock_unix_s() * 1000) / 1000; /* as it will be after a restart, for lists' order */
    record->revision = (uint64_t)(record->started_unix_s * 1000);
    record->byte_seconds = 0;
    record->usage = must(calloc(1, sizeof(Usage)));
    record->command = json_array();
    record->labels = json_object();
    record->settings = json_object();
    record->probe_notes = json_array();
    record->probe_counters = json_object();
    field_set_text(&record->name, id);
    return record;
}

void record_destroy(Record **record) {
    if (*record)
        fields_finish(&figures_schema, &(*record)->figures);
    fields_destroy(&schema, *record);
    *record = NULL;
}

static json_t *write_fields(const Record *record, Detail detail) {
    return fields_write(&figures_schema, &record->figures, detail, fields_to_json(&schema, record, detail));
}

json_t *record_to_api(const Record *record, Detail detail) {
    assert(detail != DETAIL_STORED);
    json_t *object = write_fields(record, detail);
    if (detail == DETAIL_PUBLIC) /* the API promises the key */
        json_object_set_new(object, "cause", json_null());
    return object;
}

json_t *record_to_store(const Record *record) {
    return write_fields(record, DETAIL_STORED);
}

Record *record_from_store(const json_t *object) {
    if (!json_is_integer(json_object_get(object, "owner_uid")))
        return NULL;
    Record *record = fields_from_json(&schema, object);
    fields_read(&figures_schema, &record->figures, object);
    alerts_complete(&record->alerts);
    FOR_EACH_ITEM (Event, event, &record->events)
        event->kind = (int)event->kind == ENUM_NONE ? EVENT_WARNING : event->kind;
    if (!record->id[0] || !record->name || (int)record->state == ENUM_NONE || !json_is_object(record->settings))
        record_destroy(&record);
    return record;
}

bool record_has_status(const Record *record) {
    return !isnan(record->exit_code) || !isnan(record->exit_signal);
}

Event *record_add_event(Record *record, EventKind kind, const char *message) {
    const Event *last = list_last(&record->events);
    Event *event = fields_create(&event_schema);
    event->number = last ? last->number + 1 : 1;
    event->at_unix_s = clock_unix_s();
    event->kind = kind;
    field_set_text(&event->message, message);
    if (record->events.count >= MAX_EVENTS)
        fields_destroy(&event_schema, list_remove(&record->events, 0));
    list_append(&record->events, event);
    return event;
}

Alert *record_raise_alert(Record *record, AlertKind kind, const char *message) {
    Alert *alert = alert_raise(&record->alerts, kind, message);
    snprintf(alert->job_id, sizeof alert->job_id, "%s", record->id);
    field_set_text(&alert->job_name, record->name);
    return alert;
}

static bool is_refined_by(const Cause *old, const Cause *cause) {
    if (old->is_past)
        return false;
    return old->locations.count > 0 ? locations_have(&cause->locations, old->locations.items[0])
                                    : strcmp(old->kind, cause->kind) == 0;
}

void record_set_cause(Record *record, const Cause *cause) {
    if (record->cause && !is_refined_by(record->cause, cause)) {
        if (record->earlier_causes.count >= MAX_EARLIER_CAUSES)
            fields_destroy(&cause_schema, list_remove(&record->earlier_causes, 0));
        list_append(&record->earlier_causes, record->cause);
        record->cause = NULL;
    }
    cause_set(&record->cause, cause);
}

const char *job_state_name(JobState state) {
    return state_names[state];
}

const char *ended_by_name(EndedBy ended_by) {
    return ended_by == ENDED_BY_ITSELF ? NULL : ended_by_names[ended_by];
}

#include "record/event.h"

static const char *const kind_names[] = {
    ACTION_NAMES,     "leak", "runaway",           "escalate",    "resolved",  "cause",
    "adopted",        "set",  "checkpointed",      "warning",     "survivors", "kernel_kill",
    "gpu_unreleased", "trim", "allocation_failed", "worker_died", NULL};
_Static_assert(COUNT_OF(kind_names) == EVENT_WORKER_DIED + 2, "each kind needs a name");

static const Field fields[] = {
    FIELD(Event, number, FIELD_COUNT),
    FIELD(Event, at_unix_s, FIELD_FIGURE),
    FIELD(Event, kind, FIELD_ENUM, .names = kind_names),
    FIELD(Event, message, FIELD_TEXT),
    FIELD(Event, evidence, FIELD_TEXT, .is_optional = true),
    FIELD(Event, cause, FIELD_OBJECT, .is_optional = true, .schema = &cause_schema),
    FIELD(Event, reason, FIELD_ENUM, FIELD_IF(Event, is_decision), .names = reason_names),
    FIELD(Event, dry_run, FIELD_FLAG, FIELD_IF(Event, is_decision)),
    FIELD(Event, mem_bytes, FIELD_WHOLE, FIELD_IF(Event, is_decision)),
    FIELD(Event, resource, FIELD_ENUM, FIELD_IF(Event, has_resource), .names = resource_kind_names),
    FIELD(Event, device, FIELD_CHARS, FIELD_IF(Event, has_resource)),
};
const Schema event_schema = SCHEMA(Event, fields);

const char *event_kind_name(EventKind kind) {
    return kind_names[kind];
}

void event_set_resource(Event *event, const Resource *resource) {
    event->has_resource = true;
    event->resource = resource->kind;
    event->device = resource->device;
}

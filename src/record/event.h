/* Something that happened to a job, which its owner should know. Nothing is decided from events: the list is bounded.
 */
#pragma once

#include "policy/ladder.h"
#include "record/cause.h"

typedef enum EventKind {
    /* The values before this one are those of Action. */
    EVENT_LEAK = ACTION_KILL + 1,
    EVENT_RUNAWAY,
    EVENT_ESCALATE,
    EVENT_RESOLVED,
    EVENT_CAUSE,
    EVENT_ADOPTED,
    EVENT_SET,
    EVENT_CHECKPOINTED,
    EVENT_WARNING,
    EVENT_SURVIVORS,
    EVENT_KERNEL_KILL,
    EVENT_GPU_UNRELEASED,
    EVENT_TRIM,
    EVENT_ALLOCATION_FAILED,
    EVENT_WORKER_DIED,
} EventKind;

typedef struct Event {
    uint64_t number;
    double at_unix_s;
    EventKind kind;
    char *message; /* continues the job's name: "is leaking ..." */
    char *evidence;
    Cause *cause;

    bool is_decision; /* of the ladder, or at a user's request */
    Reason reason;
    bool dry_run;
    double mem_bytes;

    bool has_resource;
    ResourceKind resource;
    DeviceName device;
} Event;

extern const Schema event_schema;

static inline EventKind event_kind_of(Action action) {
    return (EventKind)action;
}

const char *event_kind_name(EventKind kind);

void event_set_resource(Event *event, const Resource *resource);

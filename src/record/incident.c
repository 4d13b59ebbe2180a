#include "record/incident.h"

#include "base/clock.h"

static const char *const kind_names[] = {"exception",    "memory_error", "gpu_error",   "failed_allocation",
                                         "overextended", "dead_worker",  "kernel_kill", NULL};
_Static_assert(COUNT_OF(kind_names) == INCIDENT_KERNEL_KILL + 2, "each kind needs a name");

static const Field fields[] = {
    FIELD(Incident, kind, FIELD_ENUM, .names = kind_names),
    FIELD(Incident, at_unix_s, FIELD_FIGURE),
    FIELD(Incident, text, FIELD_TEXT),
    FIELD(Incident, advice, FIELD_TEXT, .is_optional = true),
    FIELD(Incident, verdict, FIELD_CHARS, .is_optional = true),
    FIELD(Incident, requested_bytes, FIELD_WHOLE, .is_optional = true),
    FIELD(Incident, signal, FIELD_INT),
    FIELD(Incident, locations, FIELD_LIST, .schema = &location_schema),
};
const Schema incident_schema = SCHEMA(Incident, fields);

Incident *incident_add(List *incidents, IncidentKind kind, const char *text) {
    for (size_t i = incidents->count; i-- > 0;)
        if (((Incident *)incidents->items[i])->kind == kind)
            fields_destroy(&incident_schema, list_remove(incidents, i));
    Incident *incident = fields_create(&incident_schema);
    incident->kind = kind;
    incident->at_unix_s = clock_unix_s();
    field_set_text(&incident->text, text);
    list_append(incidents, incident);
    return incident;
}

const Incident *incident_since(const List *incidents, IncidentKind kind, double since_unix_s) {
    FOR_EACH_ITEM (Incident, incident, incidents)
        if (incident->kind == kind && incident->text && incident->at_unix_s >= since_unix_s)
            return incident;
    return NULL;
}

/* Something that went wrong in a job, and that explains its end if that comes soon after. */
#pragma once

#include "record/cause.h"

typedef enum IncidentKind {
    INCIDENT_EXCEPTION,    /* that nothing caught */
    INCIDENT_MEMORY_ERROR, /* the same, for lack of host or shared memory */
    INCIDENT_GPU_ERROR,    /* the same, on a GPU */
    INCIDENT_FAILED_ALLOCATION,
    INCIDENT_OVEREXTENDED, /* it mapped more shared memory than there was room for */
    INCIDENT_DEAD_WORKER,
    INCIDENT_KERNEL_KILL,
} IncidentKind;

typedef struct Incident {
    IncidentKind kind;
    double at_unix_s;
    char *text; /* a clause: "the kernel killed it" */
    char *advice;
    char verdict[16]; /* of a GPU's error */
    double requested_bytes;
    int signal;
    List locations;
} Incident;

extern const Schema incident_schema;

/* One that has happened now. It replaces an earlier one of its kind. */
Incident *incident_add(List *incidents, IncidentKind kind, const char *text);

/* The one of that kind, if it is no earlier than that time; or NULL. */
const Incident *incident_since(const List *incidents, IncidentKind kind, double since_unix_s);

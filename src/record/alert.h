/* An alert is raised once, kept up to date while it is open, and closed once. */
#pragma once

#include "detect/monitor.h"
#include "record/cause.h"

#define JOB_ID_SIZE 16

typedef enum AlertKind { ALERT_LEAK, ALERT_RUNAWAY, ALERT_LIMIT, ALERT_RESERVE, ALERT_OUT_OF_MEMORY } AlertKind;
typedef enum AlertLevel { LEVEL_INFO, LEVEL_WARNING, LEVEL_URGENT, LEVEL_CRITICAL } AlertLevel;

/* An alert has ended if its job did, or is no longer watched. */
typedef enum AlertState { ALERT_OPEN, ALERT_RESOLVED, ALERT_ENDED } AlertState;

typedef struct Alert {
    char id[24];
    char job_id[JOB_ID_SIZE]; /* empty for the machine's own */
    char *job_name;
    AlertKind kind;
    AlertLevel level;
    AlertState state;
    bool muted;
    ResourceKind resource;
    DeviceName device;
    Verdict verdict; /* ENUM_NONE unless it is about growth */
    double rate_per_s, per_step, eta_s, rank;
    double raised_unix_s, closed_unix_s;
    char *message, *evidence;
    Cause *cause;
    char *outcome; /* of its job, as a sentence, if it has ended with that */
} Alert;

extern const Schema alert_schema;

/* Adds an open, critical alert about host memory. In a full list, the oldest closed one makes room. */
Alert *alert_raise(List *alerts, AlertKind kind, const char *message);

void alert_set_resource(Alert *alert, const Resource *resource);

/* Closes `*alert` if there is one, and sets the pointer to NULL. The alert stays in its list. */
void alert_close(Alert **alert, AlertState state);

/* NULL if it is not there. */
Alert *alert_find(const List *alerts, const char *id);

/* Fills in what older formats lack, and what a damaged record has lost. */
void alerts_complete(List *alerts);

/* From the API's JSON, or the store's. */
List alerts_from_json(const json_t *array);
void alerts_destroy(List *alerts);

const char *alert_kind_name(AlertKind kind);
const char *alert_level_name(AlertLevel level);
const char *alert_state_name(AlertState state);

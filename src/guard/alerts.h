/* Alerts: each is raised once, kept up to date while it stands, and closed once. */
#pragma once

#include "guard/job.h"
#include "record/alert_level.h"

/* Adds an open alert to the bounded `list`, and returns a reference to it. `job` may be NULL. */
json_t *alert_raise(json_t *list, const Job *job, const char *kind, const char *message);

void alert_name_resource(json_t *alert, const Resource *resource);

/* Closes `*alert`, if there is one, and drops the reference. `state` is "resolved", or "ended" with its job. */
void alert_close(json_t **alert, const char *state);

/* Counts every raising and closing, so that the machine's own alerts need be looked at only after one. */
extern uint64_t alert_changes;

/* Follows the verdicts of a live job. */
void alerts_update(Job *job);

void alerts_end(Job *job);

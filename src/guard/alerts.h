/* A live job's open alerts: one for each resource that grows, and one for its limit. */
#pragma once

#include "guard/job.h"

void alerts_start(Job *job);

/* Ends those that are open. */
void alerts_finish(Job *job);

/* Follows the verdicts. */
void alerts_update(Job *job);

bool alerts_has_open(const Job *job, const Resource *resource);

/* For an action at a limit or the reserve. It does nothing if that alert is open. */
void alerts_raise_limit(Job *job, AlertKind kind, const char *message);

/* For those about memory. */
void alerts_set_cause(Job *job, const Cause *cause);

/* Growth is about to be judged afresh. */
void alerts_resolve_growth(Job *job);

/* After a restart, for a job that is live or not. An open alert stays the same alert if its resource is still there. */
void alerts_reopen(Job *job);

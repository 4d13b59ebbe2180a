/* Jobs and alerts as the API shows them. docs/api.md lists the fields. */
#pragma once

#include "guard/registry.h"

/* Everything that the job's owner may know. */
json_t *view_job(const Job *job);

/* For a list: without the events, alerts and processes. */
json_t *view_job_brief(const Job *job);

/* For anybody: names and figures, with no arguments, labels or paths. */
json_t *view_job_public(const Job *job);
json_t *view_alert_public(json_t *alert);

/* The course of a live job's most urgent memory, as a few heights from 0 to 100. */
json_t *view_spark(const Job *job);

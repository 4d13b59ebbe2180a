/* A job's settings, as the command line and the API give them, and what they mean. */
#pragma once

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "record/option_table.h"
#include "record/option_values.h"

#define JOB_MAX_NAME 200
#define JOB_MAX_LABELS 32
#define JOB_LAST_STEP 1000000000000000LL

/* `settings` has the long options' names as keys, with '_' for '-': {"limit": "16G", "on_leak": "pause"}. */
int job_options_parse(json_t *settings, JobOptions *ret, Error *error);

/* The same under the administrator's `terms`, which supply defaults and bounds. `changes` says what was overruled. */
void job_options_under_terms(json_t *settings, json_t *terms, JobOptions *ret, Text *changes);

/* For a value in a configuration. */
int job_options_check(const Option *option, const char *value, Error *error);

/* Whether a maximum holds, which the owner may not lift or get round. */
bool job_options_are_bound(const JobOptions *options);

/* False for a dry run, and for a job that gets only an alert at its limit. */
bool job_options_enforce(const JobOptions *options);

/* Infinite if there is none. A percentage is of `total_bytes`, and is no limit while that is not known. */
double limit_resolve(Size limit, double total_bytes);

/* False if that cannot be told: one is a size, the other a share, and the total is not known. */
bool limit_is_below(Size limit, Size other, double total_bytes);

const char *response_name(Response response);
extern const char *const response_names[]; /* ends with NULL */

/* A job's options, under the administrator's defaults, maxima and rules. */
#pragma once

#include "guard/guard.h"

/* At registration. Defaults and maxima are fixed then, so that no reload or restart can end a job. */
void terms_fix(const Guard *guard, Job *job);

/* Puts the job's settings into effect. Returns what was overruled, if anything. */
Text terms_apply(const Guard *guard, Job *job);

/* The same for settings that it does not have yet, without changing it. */
Text terms_try(const Guard *guard, const Job *job, json_t *settings, JobOptions *ret);

/* For a job that a rule has just adopted, with the rule's settings. */
void terms_take_rule(Job *job);

/* For a job that was registered before the rule found it. The rule's limits become its maxima. */
void terms_add_rule(const Guard *guard, Job *job, const char *rule_name, json_t *settings);

/* Whether the rule would add nothing for a process inside this job. */
bool terms_cover_rule(const Job *job, json_t *settings);

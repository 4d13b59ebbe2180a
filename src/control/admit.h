/* Registration, and the terms on which a job is taken. */
#pragma once

#include "control/request.h"
#include "control/target.h"
#include "guard/guard.h"

/* `body` has "pid" or "cgroup", any settings, and from `run` also "run": {keeper_pid, command, scope, ...}. */
int admit_job(Guard *guard, const Caller *caller, json_t *body, Job **ret, Error *error);

/* For an administrator's rule. It takes over what is in `target`, unless it fails. */
int admit_adopted(Guard *guard, uid_t owner, Target *target, const char *rule_name, json_t *settings, Error *error);

/* For a job that was registered before the rule found it. The rule's limits become its maxima. */
void admit_rule(Guard *guard, Job *job, const char *rule_name, json_t *settings);

/* Whether the rule would add nothing for a process inside this job. */
bool admit_is_within_rule(const Job *job, json_t *settings);

/* Makes a job live, with what it takes over from `target`, and adds it to the registry. */
void admit_processes(Guard *guard, Job *job, Target *target);

/* Puts the job's settings into effect, under its terms. Returns what was overruled, if anything. */
Text admit_options(const Guard *guard, Job *job);

/* The same for settings that it does not have yet, without changing it. */
Text admit_try_options(const Guard *guard, const Job *job, json_t *settings, JobOptions *ret);

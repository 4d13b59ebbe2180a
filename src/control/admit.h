/* Registration: from a request or a rule to a live job. */
#pragma once

#include "control/request.h"
#include "control/target.h"
#include "guard/guard.h"

/* `body` has "pid" or "cgroup", any settings, and from `run` also "run": {keeper_pid, command, scope, ...}. */
int admit_job(Guard *guard, const Caller *caller, json_t *body, json_t *command, Job **ret, Error *error);

/* The /proc directory from which its command can be read, or -1 if admit_job would refuse it. */
int admit_open_main_process(const Caller *caller, const json_t *body);

typedef struct Adoption {
    uid_t owner;
    const char *rule_name;
    json_t *settings, *command;
} Adoption;

/* For an administrator's rule. It takes over what is in `target`, unless it fails. */
int admit_adopted(Guard *guard, const Adoption *adoption, Target *target, Error *error);

/* Makes a job live, with what it takes over from `target`, and adds it to the registry. `is_empty` is as for
 * live_start. */
void admit_processes(Guard *guard, Job *job, Target *target, bool is_empty);

/* Registration: who may have which process watched. */
#pragma once

#include "api/request.h"
#include "daemon/guard.h"

/* `body` has "pid", any settings, and from `run` also "run": {keeper_pid, command, scope, ...}. */
int admit_job(Guard *guard, const Caller *caller, json_t *body, Job **ret, Error *error);

/* Makes a job live, with the processes that it takes over, and adds it to the registry. */
void admit_processes(Guard *guard, Job *job, Process main, Process keeper);

/* Puts settings that have been parsed into effect. */
void admit_options(const Guard *guard, Job *job, const JobOptions *options);

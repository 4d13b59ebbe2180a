/* Each action in words, with the figures that led to it. */
#pragma once

#include "guard/job.h"

/* A pool is at its reserve through this job. */
typedef struct Blame {
    const Pool *pool;
    size_t guilty_jobs;
} Blame;

/* `blame` may be NULL. Continues the job's name: "has reached its limit of 2 GiB (it holds 2.01 GiB); sent SIGTERM,
 * ...". */
Text explain_decision(const Job *job, Decision decision, const Blame *blame, bool dry_run);

/* "1234 (python, stuck in the kernel), ..." */
Text explain_survivors(const Job *job);

/* The option that limits this resource. */
const char *explain_limit_flag(const Resource *resource);

/* For a job that stays over that limit, since only an alert was asked for. */
Text explain_running_on(const Resource *resource);

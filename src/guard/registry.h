/* The jobs that are in memory, and the pools that they draw on. */
#pragma once

#include "guard/job.h"

#define REGISTRY_MAX_LIVE 4000

typedef struct Registry {
    Job *jobs; /* the latest to be added first */
    size_t live_count;
    void *by_key, *by_id;
    Pool *pools;            /* the machine first */
    List alerts;            /* those about a pool, and no one job */
    uint64_t alert_changes; /* counts each change in those */
    Size reserve;           /* for the machine; zero for the default */
    Account *accounts;
} Registry;

#define FOR_EACH_JOB(job, registry) for (Job *job = (registry)->jobs; job; job = job->next)
#define FOR_EACH_LIVE_JOB(job, registry)                                                                               \
    for (Job *job = registry_next_live((registry)->jobs); job; job = registry_next_live(job->next))

static inline Job *registry_next_live(Job *job) {
    while (job && !job->live)
        job = job->next;
    return job;
}

void registry_init(Registry *registry);

/* It must have no jobs left. */
void registry_finish(Registry *registry);

void registry_new_id(const Registry *registry, char id[static JOB_ID_SIZE]);
void registry_add(Registry *registry, Job *job);

/* The job is the caller's again. It must not be live. */
void registry_remove(Registry *registry, Job *job);

/* Accounts last as long as the registry. */
Account *registry_account(Registry *registry, uid_t uid);

/* Links a job that has just gone live to its pools, and to the jobs around and inside it. */
void registry_place(Registry *registry, Job *job);

/* Links it to the jobs inside it again, after more of its processes have been found. */
void registry_find_inner_jobs(Registry *registry, Job *job);

/* Undoes all those links, before its live part goes. */
void registry_unplace(Registry *registry, const Job *job);

/* By id, by name, or else by a PID in it, among the jobs that `uid` may see. A name means the live job, or else the
 * latest. */
int registry_find(const Registry *registry, const char *reference, uid_t uid, Job **ret, Error *error);

Job *registry_find_id(const Registry *registry, const char *id);
Job *registry_find_key(const Registry *registry, uint64_t key);

/* The innermost live job that `pid` is in or descends from, or NULL. */
Job *registry_find_process(const Registry *registry, pid_t pid, const Job *except);

void registry_refresh_pool(Registry *registry, Pool *pool);

/* Closes the pool's open alert, if it has one. */
void registry_close_alert(Registry *registry, Pool *pool, AlertState state);

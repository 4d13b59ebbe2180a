/* All the jobs that a daemon knows, and the pools that they draw on. */
#pragma once

#include "guard/job.h"

#define REGISTRY_MAX_LIVE 4000
#define REGISTRY_BUCKETS 1024

typedef struct Registry {
    Job *jobs;       /* newest first */
    Pool *pools;     /* the machine first */
    json_t *alerts;  /* those about a pool, and no one job */
    json_t *removed; /* ids that the store has yet to delete */
    Size reserve;    /* for the machine; zero for the default */
    double booted_unix_s;
    Account *accounts;
    Job *by_key[REGISTRY_BUCKETS];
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
void registry_finish(Registry *registry);

void registry_new_id(const Registry *registry, char id[static 16]);
void registry_add(Registry *registry, Job *job);
void registry_remove(Registry *registry, Job *job);

/* Accounts last as long as the registry. */
Account *registry_account(Registry *registry, uid_t uid);

/* Drops finished jobs that are too old or too many, and pools that no job uses. */
void registry_trim(Registry *registry, size_t max_finished, double oldest_s);

/* Links a job that has just gone live to its pools, and to the jobs around and inside it. */
void registry_place(Registry *registry, Job *job);

/* Undoes the links of other jobs to this one, before its live part goes. */
void registry_unplace(Registry *registry, const Job *job);

/* By id, or else by name, among the jobs that `uid` may see. A name means the live job, or else the latest. */
int registry_find(const Registry *registry, const char *reference, uid_t uid, Job **ret, Error *error);

Job *registry_find_key(const Registry *registry, uint64_t key);

/* The innermost live job that `pid` is in or descends from, or NULL. */
Job *registry_find_process(const Registry *registry, pid_t pid, const Job *except);

void registry_refresh_pool(Registry *registry, Pool *pool);

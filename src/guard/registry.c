#include "guard/registry.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/index.h"
#include "proc/machine.h"

#define MAX_ANCESTORS 64

void registry_init(Registry *registry) {
    *registry = (Registry){.pools = pool_create(-1, NULL)};
}

void registry_finish(Registry *registry) {
    assert(!registry->jobs);
    for (Pool *pool; (pool = registry->pools);) {
        registry->pools = pool->next;
        pool_destroy(pool);
    }
    for (Account *account; (account = registry->accounts);) {
        registry->accounts = account->next;
        free(account);
    }
    alerts_destroy(&registry->alerts);
}

static int by_id(const void *left, const void *right) {
    return strcmp(((const Job *)left)->record->id, ((const Job *)right)->record->id);
}

Job *registry_find_id(const Registry *registry, const char *id) {
    Record example;
    if (snprintf(example.id, sizeof example.id, "%s", id) >= (int)sizeof example.id)
        return NULL;
    return index_find(&registry->by_id, &(Job){.record = &example}, by_id);
}

/* 40 random bits: no count has to survive a reboot, and an id in an old log will not come to mean another job. */
void registry_new_id(const Registry *registry, char id[static JOB_ID_SIZE]) {
    static const char digits[] = "0123456789abcdefghjkmnpqrstvwxyz";
    do {
        uint64_t bits;
        if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
            bits = (uint64_t)(clock_unix_s() * 1e6);
        snprintf(id, JOB_ID_SIZE, "j-00000000");
        for (char *digit = id + 2; *digit; digit++, bits >>= 5)
            *digit = digits[bits & 31];
    } while (registry_find_id(registry, id));
}

void registry_add(Registry *registry, Job *job) {
    assert(!registry_find_id(registry, job->record->id));
    job->next = registry->jobs;
    if (job->next)
        job->next->previous = job;
    registry->jobs = job;
    index_add(&registry->by_key, job, index_by_number);
    index_add(&registry->by_id, job, by_id);
}

Account *registry_account(Registry *registry, uid_t uid) {
    for (Account *account = registry->accounts; account; account = account->next)
        if (account->uid == uid)
            return account;
    Account *account = must(malloc(sizeof *account));
    *account = (Account){.next = registry->accounts, .uid = uid, .is_exempt = uid == 0 || uid == geteuid()};
    return registry->accounts = account;
}

void registry_unplace(Registry *registry, const Job *job) {
    FOR_EACH_LIVE_JOB (inner, registry)
        if (inner->live->parent == job)
            inner->live->parent = job->live->parent;
    for (size_t i = 0; i < job->live->pool_count; i++)
        job->live->pools[i]->users--;
    registry->live_count--;
}

void registry_remove(Registry *registry, Job *job) {
    assert(!job->live && registry_find_key(registry, job->key) == job);
    *(job->previous ? &job->previous->next : &registry->jobs) = job->next;
    if (job->next)
        job->next->previous = job->previous;
    index_remove(&registry->by_key, job, index_by_number);
    index_remove(&registry->by_id, job, by_id);
}

void registry_refresh_pool(Registry *registry, Pool *pool) {
    Supply machine = registry->pools->supply;
    if (pool == registry->pools && machine_read_supply(&machine) < 0)
        machine = (Supply){0};
    pool_refresh(pool, &machine, size_resolve(registry->reserve, machine.total));
}

static void join_pool(Registry *registry, Job *job, Pool *pool) {
    registry_refresh_pool(registry, pool);
    job->live->pools[job->live->pool_count++] = pool;
    pool->users++;
}

/* NULL if the cgroup has no limit. */
static Pool *pool_of_cgroup(Registry *registry, const CgroupPath *cgroup) {
    Pool **link = &registry->pools->next;
    for (; *link; link = &(*link)->next)
        if (strcmp((*link)->cgroup.path, cgroup->path) == 0)
            return *link;
    int directory = cgroup_open(cgroup);
    if (isfinite(cgroup_limit(directory, cgroup->v1)))
        return *link = pool_create(directory, cgroup);
    file_close(&directory);
    return NULL;
}

static void set_parent(Job *job, Job *parent) {
    job->live->parent = parent;
    snprintf(job->record->parent_id, sizeof job->record->parent_id, "%s", parent ? parent->record->id : "");
    job_touch(job);
}

void registry_place(Registry *registry, Job *job) {
    Live *live = job->live;
    join_pool(registry, job, registry->pools);
    CgroupPath cgroup;
    bool more = cgroup_of_process(live->tree.members[0].process.directory, &cgroup) >= 0;
    if (more && live->brake.cgroup >= 0 && !live->tree.cgroup)
        more = cgroup_to_parent(&cgroup); /* its own hard limit is not a neighbourhood */
    for (; more && live->pool_count < JOB_MAX_POOLS; more = cgroup_to_parent(&cgroup)) {
        Pool *pool = pool_of_cgroup(registry, &cgroup);
        if (pool)
            join_pool(registry, job, pool);
    }

    set_parent(job, registry_find_process(registry, live->tree.main_pid, job));
    tree_discover(&live->tree);
    registry_find_inner_jobs(registry, job);
    registry->live_count++;
}

void registry_find_inner_jobs(Registry *registry, Job *job) {
    const Live *live = job->live;
    FOR_EACH_LIVE_JOB (other, registry)
        if (other->live->parent == live->parent && !job_is_inside(job, other) &&
            tree_find(&live->tree, other->live->tree.main_pid))
            set_parent(other, job);
}

int registry_find(const Registry *registry, const char *reference, uid_t uid, Job **ret, Error *error) {
    Job *found = registry_find_id(registry, reference);
    if (found && uid != 0 && uid != found->record->owner_uid)
        return error_set(error, -EPERM, "%s is another user's job", found->record->id);
    if (!found) {
        FOR_EACH_JOB (job, registry) {
            if ((uid != 0 && uid != job->record->owner_uid) || strcmp(job->record->name, reference) != 0)
                continue;
            if (found && found->live && job->live)
                return error_set(error, -ENOTUNIQ,
                                 "several running jobs are called '%.200s', such as %s and %s; use an id", reference,
                                 found->record->id, job->record->id);
            if (!found || job->live || (!found->live && job->record->started_unix_s > found->record->started_unix_s))
                found = job;
        }
    }
    int64_t pid;
    if (!found && integer_parse(reference, 1, INT32_MAX, &pid, error) >= 0) {
        found = registry_find_process(registry, (pid_t)pid, NULL);
        found = found && (uid == 0 || uid == found->record->owner_uid) ? found : NULL;
    }
    if (!found)
        return error_set(error, -ENOENT, "no job has the id or name '%.200s'; `leakbrake list` shows yours", reference);
    *ret = found;
    return 0;
}

Job *registry_find_key(const Registry *registry, uint64_t key) {
    return index_find(&registry->by_key, &key, index_by_number);
}

Job *registry_find_process(const Registry *registry, pid_t pid, const Job *except) {
    ProcessStat stat;
    for (int depth = 0; depth < MAX_ANCESTORS && pid > 1 && process_peek(pid, &stat) >= 0; depth++, pid = stat.parent) {
        Job *found = NULL;
        FOR_EACH_LIVE_JOB (job, registry) {
            const Tree *tree = &job->live->tree;
            const Member *member = tree_find(tree, pid);
            const Process *known = member ? &member->process : &tree->keeper;
            if (job != except && known->pid == pid && known->stat.start_ticks == stat.start_ticks &&
                (!found || job_is_inside(job, found)))
                found = job;
        }
        if (found)
            return found;
    }
    return NULL;
}

void registry_close_alert(Registry *registry, Pool *pool, AlertState state) {
    registry->alert_changes += pool->alert != NULL;
    alert_close(&pool->alert, state);
}

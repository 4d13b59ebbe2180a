#include "guard/registry.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "proc/machine.h"

#define MAX_ANCESTORS 64
#define MAX_REMOVED 30000

void registry_init(Registry *registry) {
    *registry = (Registry){.pools = pool_create(-1, NULL),
                           .alerts = json_array(),
                           .removed = json_array(),
                           .booted_unix_s = clock_unix_s() - clock_seconds(CLOCK_BOOTTIME)};
}

void registry_finish(Registry *registry) {
    while (registry->jobs)
        registry_remove(registry, registry->jobs);
    for (Pool *pool; (pool = registry->pools);) {
        registry->pools = pool->next;
        pool_destroy(pool);
    }
    for (Account *account; (account = registry->accounts);) {
        registry->accounts = account->next;
        free(account);
    }
    json_decref(registry->alerts);
    json_decref(registry->removed);
}

static Job *find_id(const Registry *registry, const char *id) {
    FOR_EACH_JOB (job, registry)
        if (strcmp(job->id, id) == 0)
            return job;
    return NULL;
}

/* 40 random bits: no count has to survive a reboot, and an id in an old log will not come to mean another job. */
void registry_new_id(const Registry *registry, char id[static 16]) {
    static const char digits[] = "0123456789abcdefghjkmnpqrstvwxyz";
    do {
        uint64_t bits;
        if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
            bits = (uint64_t)(clock_unix_s() * 1e6);
        snprintf(id, 16, "j-00000000");
        for (char *digit = id + 2; *digit; digit++, bits >>= 5)
            *digit = digits[bits & 31];
    } while (find_id(registry, id));
}

void registry_add(Registry *registry, Job *job) {
    job->next = registry->jobs;
    registry->jobs = job;
    job->next_by_key = registry->by_key[job->key % REGISTRY_BUCKETS];
    registry->by_key[job->key % REGISTRY_BUCKETS] = job;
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
}

void registry_remove(Registry *registry, Job *job) {
    if (job->live)
        registry_unplace(registry, job);
    Job **link = &registry->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    for (link = &registry->by_key[job->key % REGISTRY_BUCKETS]; *link != job;)
        link = &(*link)->next_by_key;
    *link = job->next_by_key;
    json_push_bounded(registry->removed, json_string(job->id), MAX_REMOVED);
    job_destroy(job);
}

static double finished_at(const Job *job) {
    return json_get_number(job->facts, "finished_unix_s");
}

/* Of the user who has most, so that nobody's short jobs push out everybody's history. By its end, not its start: a
 * month-long job must outlast the short ones that began after it. NULL if there are not too many. */
static Job *first_to_drop(const Registry *registry, size_t max_finished) {
    size_t finished = 0;
    const Account *hoarder = NULL;
    for (Account *account = registry->accounts; account; account = account->next)
        account->finished_jobs = 0;
    FOR_EACH_JOB (job, registry) {
        finished += !job->live;
        job->account->finished_jobs += !job->live;
        hoarder = !hoarder || job->account->finished_jobs > hoarder->finished_jobs ? job->account : hoarder;
    }
    Job *oldest = NULL;
    for (Job *job = finished > max_finished ? registry->jobs : NULL; job; job = job->next)
        if (!job->live && job->account == hoarder && (!oldest || finished_at(job) <= finished_at(oldest)))
            oldest = job;
    return oldest;
}

void registry_trim(Registry *registry, size_t max_finished, double oldest_s) {
    /* A clock that is set years ahead by mistake must not wipe the history. */
    double too_old = fmin(clock_unix_s(), registry->booted_unix_s + clock_seconds(CLOCK_BOOTTIME)) - oldest_s;
    for (Job *job = registry->jobs, *next; job; job = next) {
        next = job->next;
        if (!job->live && finished_at(job) < too_old)
            registry_remove(registry, job);
    }
    for (Job *job; (job = first_to_drop(registry, max_finished));)
        registry_remove(registry, job);
    for (Pool **link = &registry->pools->next, *pool; (pool = *link);) {
        if (pool->users > 0 || pool->listing_running || pool->alert) {
            link = &pool->next;
        } else {
            *link = pool->next;
            pool_destroy(pool);
        }
    }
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
    job_set_fact(job, "parent_id", parent ? json_string(parent->id) : json_null());
}

static bool encloses(const Job *outer, const Job *job) {
    while (job && job != outer)
        job = job->live->parent;
    return job != NULL;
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
    FOR_EACH_LIVE_JOB (other, registry)
        if (other->live->parent == live->parent && !encloses(other, job) &&
            tree_find(&live->tree, other->live->tree.main_pid))
            set_parent(other, job);
}

int registry_find(const Registry *registry, const char *reference, uid_t uid, Job **ret, Error *error) {
    Job *found = find_id(registry, reference);
    if (found && uid != 0 && uid != found->owner)
        return error_set(error, -EPERM, "%s is another user's job", found->id);
    if (!found) {
        FOR_EACH_JOB (job, registry) {
            if ((uid != 0 && uid != job->owner) || strcmp(job_name(job), reference) != 0)
                continue;
            if (found && found->live && job->live)
                return error_set(error, -ENOTUNIQ,
                                 "several running jobs are called '%.200s', such as %s and %s; use an id", reference,
                                 found->id, job->id);
            if (!found || job->live)
                found = job;
        }
    }
    if (!found)
        return error_set(error, -ENOENT, "no job has the id or name '%.200s'; `leakbrake list` shows yours", reference);
    *ret = found;
    return 0;
}

Job *registry_find_key(const Registry *registry, uint64_t key) {
    Job *job = registry->by_key[key % REGISTRY_BUCKETS];
    while (job && job->key != key)
        job = job->next_by_key;
    return job;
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
                (!found || encloses(found, job)))
                found = job;
        }
        if (found)
            return found;
    }
    return NULL;
}

#include "guard/discovery.h"

#include <math.h>

#include "base/background.h"
#include "base/clock.h"
#include "guard/probes.h"
#include "proc/births.h"
#include "proc/features.h"

/* A process can also be moved into a cgroup, or come back under a quota. */
#define INTERVAL_S 60.0
#define UNSURE_INTERVAL_S 10.0
#define BUDGET 0.05 /* of a core: for each job's discoveries, and for all lists */
#define FIRST_LIST_PATIENCE_S 1.0

typedef struct Discovery {
    uint64_t births;
    bool may_have_forked; /* since the last one */
    double last_s, cost_s;
    bool has_warned;
    uint64_t wanted_list; /* the number of the first list that can have its new processes, or 0 */
    double first_list_until_s;
} Discovery;

/* One list at a time serves all jobs. */
static struct {
    uint64_t begun;
    bool is_running;
    double next_s, cost_s;
    ProcessList *by_parent;
} listing;

static void start_list(Guard *guard);

static void take_list(UNUSED void *context) {
    double start_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    listing.by_parent = process_list_take();
    if (listing.by_parent)
        process_list_sort_by_parent(listing.by_parent);
    listing.cost_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start_s;
}

static void use_list(void *context) {
    Guard *guard = context;
    AUTO_FREE ProcessList *by_parent = listing.by_parent;
    bool is_awaited = false;
    listing.is_running = false;
    listing.next_s = clock_now_s() + listing.cost_s / BUDGET;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        Discovery *discovery = job->live->discovery;
        is_awaited = is_awaited || (discovery->wanted_list > listing.begun && discovery->first_list_until_s > 0);
        if (discovery->wanted_list == 0 || discovery->wanted_list > listing.begun || !by_parent)
            continue;
        discovery->wanted_list = 0;
        tree_discover_in(&job->live->tree, by_parent);
        if (discovery->first_list_until_s > 0) {
            discovery->first_list_until_s = 0;
            registry_find_inner_jobs(&guard->registry, job);
            probes_take_from_parent(job);
            job_look_at(job, 0);
        }
    }
    if (is_awaited)
        start_list(guard);
}

static void start_list(Guard *guard) {
    static Lane lane;
    if (listing.is_running)
        return;
    listing.is_running = background_run_in(&lane, take_list, use_list, guard) >= 0;
    listing.begun += listing.is_running;
}

void discovery_start(Guard *guard, Job *job, bool may_have_children) {
    Discovery *discovery = job->live->discovery = must(calloc(1, sizeof(Discovery)));
    if (feature_is_there(FEATURE_CHILDREN) || !may_have_children)
        return;
    discovery->wanted_list = listing.begun + 1;
    discovery->first_list_until_s = clock_now_s() + FIRST_LIST_PATIENCE_S * clock_speed;
    start_list(guard);
}

void discovery_finish(Job *job) {
    free(job->live->discovery);
}

bool discovery_is_pending(const Job *job, double now_s) {
    return now_s < job->live->discovery->first_list_until_s;
}

static void discover(Job *job, double now_s) {
    Tree *tree = &job->live->tree;
    Discovery *discovery = job->live->discovery;
    double start_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    tree_discover(tree);
    discovery->cost_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start_s;
    discovery->last_s = now_s;
    discovery->may_have_forked = false;
    if (!feature_is_there(FEATURE_CHILDREN) && discovery->wanted_list == 0)
        discovery->wanted_list = listing.begun + 1;
    if (tree->overflowed && !discovery->has_warned)
        job_event(job, EVENT_WARNING, "has more processes than can be followed; only %zu are counted", tree->count);
    discovery->has_warned = discovery->has_warned || tree->overflowed;
}

void discovery_update(Guard *guard, Job *job, double now_s) {
    const Tree *tree = &job->live->tree;
    Discovery *discovery = job->live->discovery;
    Births births = births_since(&discovery->births, tree, now_s);
    discovery->may_have_forked |= births == BIRTHS_MAYBE_HERE || (tree->cgroup && births == BIRTHS_ELSEWHERE);
    double waited_s = now_s - discovery->last_s;
    bool is_due =
        discovery->may_have_forked || waited_s > (tree->cgroup || tree->overflowed ? UNSURE_INTERVAL_S : INTERVAL_S);
    if (tree_count_alive(tree) == 0 || (is_due && waited_s >= discovery->cost_s / BUDGET))
        discover(job, now_s);
    if (discovery->wanted_list > 0 && now_s >= listing.next_s)
        start_list(guard);
}

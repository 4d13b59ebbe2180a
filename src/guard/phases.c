#include "guard/phases.h"

#include <math.h>

#include "guard/alerts.h"

/* Imports excuse growth once they have been seen this often, over this long, with no longer gap. */
#define MIN_IMPORTS 3
#define MIN_IMPORT_S 5.0
#define MAX_IMPORT_GAP_S 15.0
/* A job that still loads modules after this long is making them, and that may be its leak. */
#define MAX_IMPORT_AGE_S 1800.0

#define TICK_S 4.0
/* A past size must be this share of the trend's length ago: longer than one trial, of which a proof needs six. */
#define MIN_AGE_SHARE 0.25
/* With more processes than this factor times the earlier number, and two, they pile up and do not take turns. */
#define PILE_FACTOR 1.5

/* Times are of the job's own clock. */
typedef struct PastSize {
    double t, departed_bytes;
    size_t processes;
} PastSize;

typedef struct Phases {
    PastSize past[MEMBER_PAST_SIZES]; /* when each of the members' past sizes was taken */
    uint64_t ticks;
    double libraries; /* of the largest member */
    double first_import_t, last_import_t;
    unsigned imports; /* in that time */
} Phases;

void phases_start(Job *job) {
    job->live->phases = must(calloc(1, sizeof(Phases)));
}

void phases_finish(Job *job) {
    free(job->live->phases);
}

static double size_of(const Member *member) {
    return share_anonymous(&member->share, &member->process.status) + member->process.status.shared;
}

static const Member *largest_member(const Tree *tree) {
    const Member *largest = NULL;
    FOR_EACH_MEMBER (member, tree)
        if (!largest || size_of(member) > size_of(largest))
            largest = member;
    return largest;
}

void phases_note_import(Job *job, pid_t pid) {
    Live *live = job->live;
    Phases *phases = live->phases;
    Detector *detector = &job_memory(job)->detector;
    const Member *member = tree_find(&live->tree, pid);
    double t = detector->now.t;
    /* A loader's workers may import everything again in each epoch. */
    if (!member || size_of(member) < size_of(largest_member(&live->tree)) || live->row.step > 0 ||
        t > MAX_IMPORT_AGE_S || detector->leak.blocks)
        return;
    if (phases->imports == 0 || t - phases->last_import_t > MAX_IMPORT_GAP_S) {
        phases->first_import_t = t;
        phases->imports = 0;
    }
    phases->last_import_t = t;
    if (++phases->imports >= MIN_IMPORTS && t - phases->first_import_t >= MIN_IMPORT_S)
        detector_excuse(detector);
}

/* Without a probe, imports still show in the libraries that come with them. */
static void follow_libraries(Job *job) {
    Live *live = job->live;
    const Member *largest = largest_member(&live->tree);
    double libraries = largest ? largest->process.status.libraries : 0;
    if (largest && libraries > live->phases->libraries)
        phases_note_import(job, largest->process.pid);
    live->phases->libraries = fmax(live->phases->libraries, libraries);
}

/* Slot k is written at every 2^(k+1)th tick, so there is always one of about any age. */
static void keep_past_sizes(Live *live, double t) {
    Phases *phases = live->phases;
    if (t < TICK_S * (double)(phases->ticks + 1))
        return;
    int slot = __builtin_ctzll(++phases->ticks | 1U << (MEMBER_PAST_SIZES - 1));
    phases->ticks = (uint64_t)fmax((double)phases->ticks, t / TICK_S - 1); /* after a gap, or a restart */
    phases->past[slot] = (PastSize){t, live->tree.departed_bytes, live->tree.count};
    FOR_EACH_MEMBER (member, &live->tree)
        member->past_sizes[slot] = (float)size_of(member);
}

/* Whether the growth since that slot was written is all in processes that took the place of others. */
static bool was_replaced(const Live *live, const Trend *leak, int slot, double t) {
    const PastSize *past = &live->phases->past[slot];
    double lasting_growth = 0, newcomers = 0, growth = leak->rate.value * (t - past->t);
    FOR_EACH_MEMBER (member, &live->tree) {
        if (member->past_sizes[slot] > 0)
            lasting_growth += size_of(member) - member->past_sizes[slot];
        else
            newcomers += footprint_of_member(member);
    }
    double departed = live->tree.departed_bytes - past->departed_bytes;
    return lasting_growth < growth / 2 && departed > fmax(newcomers, growth) / 4 &&
           (double)live->tree.count <= PILE_FACTOR * (double)past->processes + 2;
}

/* The detector does not see the brief fall between two trials, and takes their sizes for a staircase. */
static bool is_sweep(const Live *live, const Trend *leak, double t) {
    bool has_evidence = false;
    for (int slot = 0; slot < MEMBER_PAST_SIZES && leak->part_growth[PART_WORKERS] > leak->growth / 2; slot++) {
        double then_t = live->phases->past[slot].t;
        if (then_t == 0 || then_t < leak->start_t || t - then_t < MIN_AGE_SHARE * trend_span(leak))
            continue;
        if (!was_replaced(live, leak, slot, t))
            return false;
        has_evidence = true;
    }
    return has_evidence;
}

void phases_sample(Job *job, double t) {
    Live *live = job->live;
    Detector *detector = &job_memory(job)->detector;
    follow_libraries(job);
    keep_past_sizes(live, t);
    if (detector->leak.blocks && !alerts_has_open(job, job_memory(job)) && is_sweep(live, &detector->leak, t))
        detector_excuse(detector);
}

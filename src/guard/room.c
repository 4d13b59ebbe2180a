#include "guard/room.h"

#include <math.h>

/* A neighbour whose growth is not yet proven may only be loading its data, and that is fast but short. So it counts
 * for no more than this many times the job's own rate. */
#define MAX_UNPROVEN_RATIO 1.5

/* 0 if it is not growing, or is levelling off. */
static double rate_of(const Detector *detector) {
    const Assessment *assessment = &detector->assessment;
    bool goes_on = assessment->verdict >= VERDICT_GROWING && isnan(assessment->forecast.plateau);
    return goes_on ? fmax(assessment->forecast.rate_per_s, 0) : 0;
}

/* Each byte of growth is counted once, in the outermost job that has it and does not enclose this one. */
static bool is_neighbour(const Job *other, const Job *job, const Pool *pool) {
    const Job *parent = other->live->parent;
    return job_is_in_pool(other, pool) && !job_is_inside(job, other) && !job_is_inside(other, job) &&
           (!parent || !job_is_in_pool(parent, pool) || job_is_inside(job, parent));
}

static double rate_of_neighbours(const Registry *registry, const Job *job, const Pool *pool, double own_rate) {
    /* In a cgroup, what is not registered is mostly a part of the same run. A machine's figure has much else in it. */
    bool others_leak = pool->directory >= 0 && pool->others && pool->others->assessment.verdict == VERDICT_LEAK;
    double sum = others_leak ? rate_of(pool->others) : 0;
    FOR_EACH_LIVE_JOB (other, registry) {
        const Detector *detector = &job_memory(other)->detector;
        double rate = other->record->state == JOB_PAUSED || other->live->suspended ? 0 : rate_of(detector);
        if (rate > 0 && is_neighbour(other, job, pool))
            sum += detector->assessment.verdict == VERDICT_LEAK ? rate : fmin(rate, MAX_UNPROVEN_RATIO * own_rate);
    }
    return sum;
}

double room_of_job(const Registry *registry, const Job *job) {
    double rate = rate_of(&job_memory(job)->detector), room = INFINITY;
    for (size_t i = 0; i < job->live->pool_count; i++) {
        const Pool *pool = job->live->pools[i];
        double share = rate > 0 ? rate / (rate + rate_of_neighbours(registry, job, pool, rate)) : 1;
        room = fmin(room, share * pool_room(pool));
    }
    return room;
}

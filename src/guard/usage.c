#include "guard/usage.h"

#include <math.h>

#include "guard/gpu_usage.h"

/* Without a limit of its own, a job has an even share of the allocation or container that it is in. */
static double asked_bytes(const Job *job) {
    const Live *live = job->live;
    double asked = job_memory(job)->limit;
    if (isfinite(asked))
        return asked;
    for (size_t i = 1; i < live->pool_count; i++)
        if (live->pools[i]->readable)
            asked = fmin(asked, live->pools[i]->supply.total / fmax((double)live->pools[i]->users, 1));
    if (isinf(asked) && !live->parent)
        asked = job->record->allocation_bytes;
    return isfinite(asked) ? asked : 0;
}

static double asked_gpu_bytes(const Job *job) {
    const Monitor *monitor = job->live->monitor;
    double sum = 0;
    for (size_t i = 0; i < monitor->gpu_count; i++)
        sum += isfinite(monitor->gpus[i]->limit) ? monitor->gpus[i]->limit : 0;
    return sum;
}

void usage_add(Job *job, double seconds) {
    const Job *parent = job->live->parent;
    Usage *usage = job->record->usage, *outer = parent ? parent->record->usage : NULL;
    double host = job->live->footprint.bytes * seconds, gpu = fmax(gpu_usage_bytes(job), 0) * seconds;
    double asked = asked_bytes(job) * seconds, asked_gpu = asked_gpu_bytes(job) * seconds;
    job->record->byte_seconds += host;
    if (usage) { /* an earlier release counted nothing, and a part is not the total */
        usage->byte_seconds += host;
        usage->gpu_byte_seconds += gpu;
        usage->limit_byte_seconds += asked;
        usage->gpu_limit_byte_seconds += asked_gpu;
    }
    if (outer) {
        outer->byte_seconds -= host;
        outer->gpu_byte_seconds -= gpu;
        outer->limit_byte_seconds -= isfinite(job_memory(job)->limit) ? fmin(asked, asked_bytes(parent) * seconds) : 0;
        outer->gpu_limit_byte_seconds -= fmin(asked_gpu, asked_gpu_bytes(parent) * seconds);
    }
}

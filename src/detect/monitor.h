/* All the resources of one job, each with its own detector. */
#pragma once

#include "base/names.h"
#include "detect/clock.h"
#include "detect/detector.h"

#define MONITOR_MAX_GPUS 16

typedef enum ResourceKind {
    RESOURCE_MEMORY,
    RESOURCE_DESCRIPTORS,
    RESOURCE_PROCESSES,
    RESOURCE_GPU,           /* what the job holds of one device */
    RESOURCE_GPU_ALLOCATED, /* what its tensors take of that, by the framework's own count */
} ResourceKind;

/* Every job has the kinds before the GPUs'. */
#define RESOURCE_FIXED RESOURCE_GPU
#define MONITOR_MAX_RESOURCES (RESOURCE_FIXED + 2 * MONITOR_MAX_GPUS)

typedef struct Resource {
    struct Resource *next;
    struct Resource *sibling; /* the other one of the same GPU */
    size_t index;
    ResourceKind kind;
    DeviceName device;
    double used, peak;         /* NAN while unknown */
    double limit, ceiling;     /* infinite if there is none */
    bool meets_siblings_limit; /* its ceiling is where that is reached */
    double settled;            /* of a count: where it stood once the job had started */
    Detector detector;
} Resource;

/* A job's memory on one GPU. */
typedef struct GpuFigures {
    double held, allocated, cached;
} GpuFigures;

/* One look at a job's host. NAN stands for what could not be read. */
typedef struct Reading {
    double t; /* seconds that the job has run unbraked */
    double step;
    double used[RESOURCE_FIXED];
    double memory_parts[PART_CACHED];
    double held_s;
} Reading;

typedef struct Monitor {
    Resource resources[RESOURCE_FIXED]; /* the list of all begins here */
    Resource *gpus[MONITOR_MAX_GPUS];
    size_t gpu_count;
    double first_step; /* that was reported; 0 until then */
    double first_step_t, step, step_t;
    JobClock clock;
    bool counts_steps; /* as the clock's progress, and otherwise memory */
} Monitor;

#define FOR_EACH_RESOURCE(resource, monitor)                                                                           \
    for (Resource *resource = (Resource *)(monitor)->resources; resource; resource = resource->next)

Monitor *monitor_create(void);
void monitor_destroy(Monitor **monitor);

/* The place of a GPU among the job's, to which it is added if need be. -1 if the job has too many. */
int monitor_place_gpu(Monitor *monitor, const char *device);

void monitor_sample(Monitor *monitor, const Reading *reading);

/* Judges what follows by itself. Peaks stay. */
void monitor_forget(Monitor *monitor);

/* An extra look at memory between two samples. */
void monitor_poll(Monitor *monitor, const Reading *reading);

/* Tensors have what the job may hold of that GPU, less what is outside their pool, and no more than its capacity. */
void monitor_bound_tensors(Resource *gpu, double outside_pool, double capacity);

/* GPUs are read at their own times. `figures` has one for each of the job's. */
void monitor_take_gpus(Monitor *monitor, const Reading *when, const GpuFigures *figures, bool is_sample);

/* The resource with the worst verdict, and among those the least time left. */
const Resource *monitor_most_urgent(const Monitor *monitor);

/* Of host and GPU memory, the one that runs out first. */
const Resource *monitor_most_pressed(const Monitor *monitor);

/* Host or GPU memory that is at its limit, or NULL. */
const Resource *monitor_over_limit(const Monitor *monitor);

/* The nearer of limit and ceiling. */
double resource_cap(const Resource *resource);

/* Whether its growth is in the framework's cache, which is given back when the device runs short. */
bool resource_grows_in_cache(const Resource *resource);

/* Whether it is in alarm, and runs out much sooner than the other resource of its GPU. */
bool resource_outruns_sibling(const Resource *resource);

const char *resource_kind_name(ResourceKind kind);
extern const char *const resource_kind_names[]; /* ends with NULL */

static inline bool resource_is_bytes(const Resource *resource) {
    return resource->kind == RESOURCE_MEMORY || resource->kind >= RESOURCE_GPU;
}

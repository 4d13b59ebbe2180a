#include "detect/monitor.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A count gets a history once it has risen by this share of its minimum growth. */
#define DORMANT_SHARE 0.25
/* Growth is the framework's cache if that has more than this share of it. */
#define CACHE_SHARE 0.5

const char *const resource_kind_names[] = {"memory", "descriptors", "processes", "gpu", "gpu_allocated", NULL};

static const double min_growth[] = {
    /* Python takes its heap in arenas of 1 MiB, and a healthy job adds a few as it settles. */
    [RESOURCE_MEMORY] = 3 * MIB,
    /* More than a loader's pipes and a few logs, and more than a usual pool of workers. */
    [RESOURCE_DESCRIPTORS] = 32,
    [RESOURCE_PROCESSES] = 16,
    /* Drivers hand out 2 MiB at a time, and PyTorch asks them for 20. Kernels that load late take a few of those. */
    [RESOURCE_GPU] = 24 * MIB,
    [RESOURCE_GPU_ALLOCATED] = 3 * MIB,
};

const char *resource_kind_name(ResourceKind kind) {
    return resource_kind_names[kind];
}

double resource_cap(const Resource *resource) {
    return fmin(resource->limit, resource->ceiling);
}

static void start_detector(Resource *resource) {
    detector_init(&resource->detector, min_growth[resource->kind]);
    resource->detector.takes_lumps = resource->kind >= RESOURCE_GPU;
}

static void init_resource(Resource *resource, Resource *previous, ResourceKind kind) {
    resource->kind = kind;
    resource->used = resource->peak = NAN;
    resource->limit = resource->ceiling = INFINITY;
    start_detector(resource);
    if (previous) {
        previous->next = resource;
        resource->index = previous->index + 1;
    }
}

Monitor *monitor_create(void) {
    Monitor *monitor = must(calloc(1, sizeof *monitor));
    for (ResourceKind kind = 0; kind < RESOURCE_FIXED; kind++)
        init_resource(&monitor->resources[kind], kind ? &monitor->resources[kind - 1] : NULL, kind);
    return monitor;
}

void monitor_destroy(Monitor **monitor) {
    for (Resource *resource = *monitor ? (*monitor)->resources : NULL; resource; resource = resource->next)
        detector_finish(&resource->detector);
    for (size_t i = 0; *monitor && i < (*monitor)->gpu_count; i++)
        free((*monitor)->gpus[i]);
    free(*monitor);
    *monitor = NULL;
}

int monitor_place_gpu(Monitor *monitor, const char *device) {
    size_t count = monitor->gpu_count;
    for (size_t i = 0; i < count; i++)
        if (strcmp(monitor->gpus[i]->device.text, device) == 0)
            return (int)i;
    if (count == MONITOR_MAX_GPUS)
        return -1;
    Resource *pair = must(calloc(2, sizeof *pair));
    init_resource(&pair[0], count ? monitor->gpus[count - 1]->sibling : &monitor->resources[RESOURCE_FIXED - 1],
                  RESOURCE_GPU);
    init_resource(&pair[1], &pair[0], RESOURCE_GPU_ALLOCATED);
    for (int i = 0; i < 2; i++) {
        pair[i].sibling = &pair[!i];
        snprintf(pair[i].device.text, sizeof pair[i].device.text, "%s", device);
    }
    monitor->gpus[monitor->gpu_count++] = pair;
    return (int)count;
}

/* In most jobs descriptors and processes never move after the start, and then they need no history. */
static bool is_dormant(Resource *resource, const Sample *sample) {
    const Detector *detector = &resource->detector;
    if (resource_is_bytes(resource) || detector->history.count > 0)
        return false;
    if (detector->assessment.verdict == VERDICT_STARTING)
        resource->settled = sample->value;
    return sample->value < resource->settled + DORMANT_SHARE * detector->min_growth;
}

static void take(Resource *resource, const Sample *sample, bool is_sample) {
    Assessment *assessment = &resource->detector.assessment;
    resource->used = sample->value;
    resource->peak = fmax(resource->peak, resource->used);
    if (isnan(sample->value)) {
        assessment->forecast = forecast_none();
        assessment->sprint_s = INFINITY;
    } else if (is_dormant(resource, sample)) {
        detector_idle(&resource->detector, sample);
    } else if (is_sample) {
        detector_sample(&resource->detector, sample, resource_cap(resource));
    } else {
        detector_poll(&resource->detector, sample, resource_cap(resource));
    }
}

/* A job that resumes at step 5,000 has not taken those steps here. */
static Sample sample_of(Monitor *monitor, const Reading *reading, double value) {
    monitor->first_step = monitor->first_step > 0 ? monitor->first_step : reading->step;
    double step = reading->step > 0 ? fmax(reading->step - monitor->first_step + 1, 1) : 0;
    double credit_s = monitor->clock.credit_s, t = reading->t + credit_s;
    monitor->first_step_t = monitor->step > 0 ? monitor->first_step_t : t;
    monitor->step_t = step > monitor->step ? t : monitor->step_t;
    monitor->step = fmax(step, monitor->step);
    return (Sample){t, credit_s, value, step, monitor->step_t, {NAN, NAN, NAN, NAN}};
}

static void take_host(Monitor *monitor, ResourceKind kind, const Reading *reading, bool is_sample) {
    Resource *resource = &monitor->resources[kind];
    Sample sample = sample_of(monitor, reading, reading->used[resource->kind]);
    if (resource->kind == RESOURCE_MEMORY)
        memcpy(sample.parts, reading->memory_parts, sizeof reading->memory_parts);
    resource->detector.held_s = reading->held_s;
    take(resource, &sample, is_sample);
}

static void advance_clock(Monitor *monitor, const Reading *reading) {
    const Resource *urgent = monitor_most_urgent(monitor);
    const Assessment *assessment = &urgent->detector.assessment;
    bool has_trend = assessment->trend.blocks && assessment->trend.shape != SHAPE_SURGE;
    bool counts_steps = monitor->clock.usual_rate > 0
                            ? monitor->counts_steps
                            : has_trend && trend_is_over_steps(&assessment->trend, &urgent->detector.now);
    double rate = !has_trend || counts_steps != monitor->counts_steps ? 0
                  : counts_steps                                      ? assessment->trend.step_rate
                  : urgent->kind == RESOURCE_MEMORY                   ? assessment->forecast.rate_per_s
                                                                      : 0;
    monitor->counts_steps = counts_steps;
    job_clock_advance(&monitor->clock, reading->t, reading->held_s,
                      counts_steps ? reading->step : reading->used[RESOURCE_MEMORY], rate);
}

void monitor_sample(Monitor *monitor, const Reading *reading) {
    advance_clock(monitor, reading);
    for (ResourceKind kind = 0; kind < RESOURCE_FIXED; kind++)
        take_host(monitor, kind, reading, true);
}

void monitor_forget(Monitor *monitor) {
    FOR_EACH_RESOURCE (resource, monitor) {
        detector_finish(&resource->detector);
        start_detector(resource);
    }
}

void monitor_poll(Monitor *monitor, const Reading *reading) {
    monitor->resources[RESOURCE_MEMORY].detector.is_polled = true;
    take_host(monitor, RESOURCE_MEMORY, reading, false);
}

bool resource_grows_in_cache(const Resource *resource) {
    const Detector *detector = &resource->detector;
    const Trend *trend = &detector->assessment.trend;
    if (resource->kind != RESOURCE_GPU)
        return false;
    if (trend->blocks && trend->shape != SHAPE_SURGE)
        return trend->part_growth[PART_CACHED] > CACHE_SHARE * trend->growth;
    return detector->now.parts[PART_CACHED] > CACHE_SHARE * detector_rise(detector).amount;
}

/* A cache that fills the device does no harm. It does count against a limit, so the time left to that stays. */
static void discount_cache(Resource *gpu) {
    Assessment *assessment = &gpu->detector.assessment;
    if ((assessment->verdict < VERDICT_GROWING && isinf(assessment->sprint_s)) || !resource_grows_in_cache(gpu))
        return;
    if (verdict_is_alarm(assessment->verdict))
        assessment->verdict = VERDICT_GROWING;
    if (gpu->limit <= gpu->ceiling)
        return;
    assessment->sprint_s = INFINITY;
    if (assessment->trend.blocks)
        assessment->forecast = forecast_make(&assessment->trend, &gpu->detector.now, INFINITY, NAN);
}

void monitor_bound_tensors(Resource *gpu, double outside_pool, double capacity) {
    double room = resource_cap(gpu) - fmax(outside_pool, 0);
    gpu->sibling->ceiling = fmin(room, capacity);
    gpu->sibling->meets_siblings_limit = gpu->limit <= gpu->ceiling && !(capacity < room);
}

void monitor_take_gpus(Monitor *monitor, const Reading *when, const GpuFigures *figures, bool is_sample) {
    for (size_t i = 0; i < monitor->gpu_count; i++) {
        Sample held = sample_of(monitor, when, figures[i].held),
               allocated = sample_of(monitor, when, figures[i].allocated);
        held.parts[PART_CACHED] = fmax(figures[i].cached, 0); /* a trend may begin before the first report */
        take(monitor->gpus[i], &held, is_sample);
        take(monitor->gpus[i]->sibling, &allocated, is_sample);
        if (!isnan(held.value))
            discount_cache(monitor->gpus[i]);
    }
}

/* One leak shows in both resources of a GPU. The driver's figure is reported, unless the pool runs out much sooner. */
#define SIBLING_MARGIN 2

bool resource_outruns_sibling(const Resource *resource) {
    const Assessment *own = &resource->detector.assessment;
    return verdict_is_alarm(own->verdict) &&
           own->forecast.eta_s < resource->sibling->detector.assessment.forecast.eta_s / SIBLING_MARGIN;
}

const Resource *monitor_most_urgent(const Monitor *monitor) {
    const Resource *urgent = &monitor->resources[RESOURCE_MEMORY];
    FOR_EACH_RESOURCE (other, monitor) {
        const Assessment *worst = &urgent->detector.assessment, *next = &other->detector.assessment;
        if (next->verdict >= VERDICT_GROWING && !isnan(other->used) &&
            (next->verdict > worst->verdict ||
             (next->verdict == worst->verdict &&
              next->forecast.eta_s <
                  fmin(worst->forecast.eta_s, INFINITY) / (other->sibling == urgent ? SIBLING_MARGIN : 1))))
            urgent = other;
    }
    return urgent;
}

static double time_left_s(const Resource *resource) {
    return fmin(resource->detector.assessment.sprint_s, resource->detector.assessment.forecast.eta_s);
}

const Resource *monitor_most_pressed(const Monitor *monitor) {
    const Resource *pressed = &monitor->resources[RESOURCE_MEMORY];
    FOR_EACH_RESOURCE (other, monitor)
        if (resource_is_bytes(other) && time_left_s(other) < time_left_s(pressed))
            pressed = other;
    return pressed;
}

const Resource *monitor_over_limit(const Monitor *monitor) {
    FOR_EACH_RESOURCE (resource, monitor)
        if (resource_is_bytes(resource) && resource->used >= resource->limit)
            return resource;
    return NULL;
}

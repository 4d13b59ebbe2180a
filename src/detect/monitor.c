#include "detect/monitor.h"

#include <math.h>

static const struct {
    const char *name;
    double least_growth;
} kinds[RESOURCE_COUNT] = {
    /* Python takes its heap in arenas of 1 MiB, and a healthy job adds a few as it settles. */
    [RESOURCE_MEMORY] = {"memory", 3 * MIB},
    /* More than a loader's pipes and a few logs, and more than a usual pool of workers. */
    [RESOURCE_DESCRIPTORS] = {"descriptors", 32},
    [RESOURCE_PROCESSES] = {"processes", 16},
};

const char *resource_kind_name(ResourceKind kind) {
    return kinds[kind].name;
}

double resource_line(const Resource *resource) {
    return fmin(resource->limit, resource->ceiling);
}

Monitor *monitor_create(void) {
    Monitor *monitor = must(calloc(1, sizeof *monitor));
    for (ResourceKind kind = 0; kind < RESOURCE_COUNT; kind++) {
        Resource *resource = &monitor->resources[kind];
        resource->kind = kind;
        resource->used = resource->peak = NAN;
        resource->limit = resource->ceiling = INFINITY;
        detector_init(&resource->detector, kinds[kind].least_growth);
    }
    return monitor;
}

static Sample take_reading(Resource *resource, const Reading *reading) {
    resource->used = reading->used[resource->kind];
    resource->peak = fmax(resource->peak, resource->used);
    Sample sample = {.t = reading->t, .value = resource->used, .step = reading->step};
    for (int part = 0; part < PART_COUNT; part++)
        sample.parts[part] = resource->kind == RESOURCE_MEMORY ? reading->memory_parts[part] : NAN;
    return sample;
}

void monitor_sample(Monitor *monitor, const Reading *reading) {
    for (Resource *resource = monitor->resources; resource < monitor->resources + RESOURCE_COUNT; resource++) {
        Sample sample = take_reading(resource, reading);
        if (!isnan(sample.value))
            detector_sample(&resource->detector, &sample, resource_line(resource));
    }
}

void monitor_poll(Monitor *monitor, const Reading *reading) {
    Resource *memory = &monitor->resources[RESOURCE_MEMORY];
    Sample sample = take_reading(memory, reading);
    if (!isnan(sample.value))
        detector_poll(&memory->detector, &sample, resource_line(memory));
}

const Resource *monitor_most_urgent(const Monitor *monitor) {
    const Resource *urgent = &monitor->resources[RESOURCE_MEMORY];
    for (const Resource *other = urgent + 1; other < monitor->resources + RESOURCE_COUNT; other++) {
        const Assessment *worst = &urgent->detector.assessment, *next = &other->detector.assessment;
        if (next->verdict >= VERDICT_GROWING &&
            (next->verdict > worst->verdict ||
             (next->verdict == worst->verdict && next->forecast.eta_s < worst->forecast.eta_s)))
            urgent = other;
    }
    return urgent;
}

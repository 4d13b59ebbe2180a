/* All the resources of one job, each with its own detector. */
#pragma once

#include "detect/detector.h"

typedef enum ResourceKind { RESOURCE_MEMORY, RESOURCE_DESCRIPTORS, RESOURCE_PROCESSES, RESOURCE_COUNT } ResourceKind;

typedef struct Resource {
    ResourceKind kind;
    double used, peak;     /* NAN while unknown */
    double limit, ceiling; /* infinite if there is none */
    Detector detector;
} Resource;

/* One look at a job. NAN stands for what could not be read. */
typedef struct Reading {
    double t; /* seconds that the job has run unbraked */
    double step;
    double used[RESOURCE_COUNT];
    double memory_parts[PART_COUNT];
} Reading;

typedef struct Monitor {
    Resource resources[RESOURCE_COUNT];
} Monitor;

/* Its size is fixed, and pages of history that a young job has not reached stay untouched. Release it with free(). */
Monitor *monitor_create(void);

void monitor_sample(Monitor *monitor, const Reading *reading);

/* An extra look at memory between two samples. */
void monitor_poll(Monitor *monitor, const Reading *reading);

/* The resource with the worst verdict, and among those the least time left. */
const Resource *monitor_most_urgent(const Monitor *monitor);

/* The nearer of limit and ceiling. */
double resource_line(const Resource *resource);

const char *resource_kind_name(ResourceKind kind);

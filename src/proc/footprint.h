/* A job's anonymous, shared and swapped memory, each page counted once.
 *
 * It is worked out from the cheap counters and from what the last scan found, so it is known only within bounds.
 * docs/architecture.md has the reasoning. */
#pragma once

#include "proc/tree.h"

typedef struct Footprint {
    double at_least;   /* alerts, throttles and endings rest on this */
    double bytes;      /* the best estimate, for the peak and for advice */
    double at_most;    /* this may only bring the next scan forward */
    double certain;    /* the part of `at_least` that no scan could take back */
    double discounted; /* what the last scan found in the counters that is not held, or is there twice */
    double workers, shared, swapped;
    bool may_share; /* so a process that comes or goes calls for a scan */
} Footprint;

/* `charge` is NULL unless the job has a cgroup to itself. */
Footprint footprint_estimate(const Tree *tree, const Charge *charge, const MachineCounters *machine);

/* One member's part, as estimated. */
double footprint_of_member(const Member *member);

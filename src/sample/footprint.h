/* A job's anonymous, shared and swapped memory, each page counted once.
 *
 * The cheap counters count a shared page in every process that maps it. A sweep of smaps_rollup measures each
 * member's overcount, and until the next sweep the estimate is the cheap counters less those overcounts. */
#pragma once

#include "sample/tree.h"

typedef struct Footprint {
    double bytes;
    double at_least; /* the largest member: true whatever is shared */
    double doubt;    /* how far page faults since the last sweep could have moved it unseen */
    double workers, shared, swapped;
    bool needs_sweeps; /* false while only one process has memory */
} Footprint;

Footprint footprint_estimate(const Tree *tree);

/* One member's share, as estimated. */
double footprint_of_member(const Member *member);

typedef struct Sweep Sweep;

/* The sweep goes by PID, so the tree may change or go while it runs. A result counts only if its process is still a
 * member afterwards, which proves that the PID was not reused. */
Sweep *sweep_create(const Tree *tree);
void sweep_destroy(Sweep *sweep);

/* Takes 12 to 21 ms for each GiB, and may block. Safe in any thread. */
void sweep_run(Sweep *sweep);

/* Whether no process came or went while it ran. If one did, shares were moving, and their sum is off. */
bool sweep_is_clean(const Sweep *sweep, const Tree *tree);

/* Corrects the overcounts. Returns how many living members could not be read. */
size_t sweep_apply(const Sweep *sweep, Tree *tree);

double sweep_cpu_s(const Sweep *sweep);

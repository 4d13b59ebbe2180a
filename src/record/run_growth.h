/* How fast a run's memory grew, from its figures alone, so that a saved report tells as much as the daemon. Pure. */
#pragma once

#include "base/units.h"
#include "record/figures.h"

/* Less than this in a whole run is not told from a heap that settles. */
#define RUN_MIN_GROWTH (3 * MIB)

/* Both rates are 0 if it did not grow, and NAN if that cannot be told. */
typedef struct RunGrowth {
    double per_s, per_step;
    double plateau; /* where it will stop, or NAN */
} RunGrowth;

/* `resource` is host memory, or a GPU's. It may be NULL. */
RunGrowth run_growth(const Figures *figures, const ResourceFigures *resource);

/* "388 KiB per step" if that is wanted and known, else "2 GiB/h"; or "none" or "unknown". */
Phrase run_growth_phrase(const RunGrowth *growth, bool per_step);

/* Host memory for an empty `device`. NULL if the job has no such resource. */
const ResourceFigures *run_resource(const Figures *figures, const char *device);

/* The GPU on which its peak was highest, or NULL. */
const ResourceFigures *run_fullest_gpu(const Figures *figures);

/* Without the time that it was paused or throttled. */
double run_seconds(const Figures *figures);

/* The time in which growth would have shown. */
double run_judged_s(const Figures *figures);

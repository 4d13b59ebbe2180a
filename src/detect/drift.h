/* Slow growth beneath noise: whether a series' usual level creeps up over a good part of its life. Floors and peaks of
 * a noisy job jump about, so this follows medians, and no single window has to rise. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DRIFT_GROUP 9
#define DRIFT_POINTS 64

/* All zero at the start. Each point is the mean of some groups' medians, and all cover the same time. */
typedef struct Drift {
    double group[DRIFT_GROUP], group_t;
    int grouped;
    double sum, sum_t, open_t; /* of the point that is being made */
    uint32_t summed;
    double point_s;
    int count;
    float t[DRIFT_POINTS], value[DRIFT_POINTS];
} Drift;

/* Returns whether that completed a point. */
bool drift_add(Drift *drift, double t, double value);

typedef struct DriftLine {
    double start_t, rate, growth; /* all 0 if there is none */
    double noise;                 /* of the points about the line, as a standard deviation */
    bool is_gradual;              /* it rises most of the time, and not in a few steps */
} DriftLine;

/* The longest gradual line up to now, or else the longest of any kind. */
DriftLine drift_find(const Drift *drift, double min_growth);

/* Whether the latest points are level, over a time in which that line would have stood out from its noise. */
bool drift_has_stopped(const Drift *drift, const DriftLine *line);

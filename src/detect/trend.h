/* Whether one window of history, ending now, shows sustained growth. */
#pragma once

#include "detect/history.h"
#include "detect/stats.h"

/* Fewer steps than this give no rate of steps. */
#define TREND_MIN_STEPS 2

typedef enum Shape {
    SHAPE_LINEAR,
    SHAPE_STAIRCASE,
    SHAPE_SAWTOOTH, /* a rising floor under swings that are larger than its rise */
    SHAPE_PEAKS,    /* rising peaks over a floor that is not */
    SHAPE_ACCELERATING,
    SHAPE_SLOWING,
    SHAPE_SURGE, /* one unbroken climb */
} Shape;

typedef struct Trend {
    int blocks;        /* 0 if there is no trend */
    const char *curve; /* what rose in each block: "floor" or "peak" */
    Shape shape;
    double start_t, end_t;
    double samples;
    double growth;
    bool even;                /* every block added about the same */
    double swing;             /* how far it moves within a block, apart from its growth */
    int falls, earlier_falls; /* by a quarter of the growth or more, within the window and in the time before it */

    Slope rate;
    double early_rate, late_rate; /* over the first and the second half */
    double peak_rate;
    double floor, peak; /* carried forward to `end_t` */
    double highest;     /* as sampled */

    double steps;     /* taken in this window */
    double step_rate; /* a second, since they began */
    double slowdown;  /* 0.3 if the last steps took 30% longer than the first; NAN if unknown */
    double part_growth[PART_COUNT];
} Trend;

/* Cuts the newest buckets of `level` into blocks of `length`, and looks for a floor that rises in each block by a like
 * amount, `min_growth` in all. */
Trend trend_find(const Level *level, int length, double min_growth);

/* Where the series will settle, if its growth over these blocks shrinks by a steady factor. Otherwise NAN. */
double trend_plateau(const Level *level, int length, double min_growth);

static inline double trend_span(const Trend *trend) {
    return trend->end_t - trend->start_t;
}

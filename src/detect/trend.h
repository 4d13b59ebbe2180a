/* Whether one window of history, ending now, shows sustained growth. */
#pragma once

#include "detect/drift.h"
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
    SHAPE_DRIFT, /* see drift.h */
    SHAPE_PILE,  /* at one of the recorder's sites, while the footprint shows only noise */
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
    double acceleration;          /* of a parabola through its floor; 0 where that says nothing */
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

/* Describes the history from the line's start up to `now_t`. It has no blocks if that is too coarse. */
Trend trend_of_drift(const History *history, const DriftLine *line, double now_t);

/* Where the series will settle, if its growth over these blocks shrinks by a steady factor. Otherwise NAN. */
double trend_plateau(const Level *level, int length, double min_growth);

static inline double trend_span(const Trend *trend) {
    return trend->end_t - trend->start_t;
}

/* False if it took no steps, or has spent most of the window inside the latest, as an evaluation does. */
static inline bool trend_is_over_steps(const Trend *trend, const Sample *now) {
    return trend->steps >= TREND_MIN_STEPS && now->t - now->step_t < trend_span(trend) / 2;
}

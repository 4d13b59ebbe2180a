/* Statistics of a handful of points. */
#pragma once

#include <stddef.h>

#define STATS_MAX_POINTS 8

typedef struct Slope {
    double value;
    double error; /* one standard error */
} Slope;

/* Of at most 28 values: one for each pair of points. */
double stats_median(const double *values, size_t count);

/* The median of the slopes between all pairs (Theil-Sen), which one step or outlier does not move.
 * It needs three points or more, with `x` rising. */
Slope stats_slope(const double *x, const double *y, size_t count);

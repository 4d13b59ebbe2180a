/* Statistics of a few dozen points. */
#pragma once

#include <stddef.h>

#define STATS_MAX_POINTS 8

typedef struct Slope {
    double value;
    double error; /* one standard error */
} Slope;

#define STATS_MAX_VALUES 128

double stats_median(const double *values, size_t count);

/* The median of the slopes between all pairs (Theil-Sen), which one step or outlier does not move.
 * It needs three points or more, with `x` rising. */
Slope stats_slope(const double *x, const double *y, size_t count);

/* Least squares, of a line and of a parabola. It needs four points or more. */
typedef struct Fit {
    double middle_x;
    double slope;     /* of the line */
    double curvature; /* the parabola's second derivative */
    double bend;      /* the share of the line's squared residuals that the parabola explains */
} Fit;

Fit stats_fit(const double *x, const double *y, size_t count);

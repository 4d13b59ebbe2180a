#include "detect/stats.h"

#include <assert.h>
#include <math.h>
#include <stdbool.h>

/* Less than this of the variance is rounding. */
#define MIN_RESIDUAL_SHARE 1e-9
#define MAX_PAIRS (STATS_MAX_POINTS * (STATS_MAX_POINTS - 1) / 2)

double stats_median(const double *values, size_t count) {
    assert(count > 0 && count <= STATS_MAX_VALUES);
    double sorted[STATS_MAX_VALUES];
    for (size_t i = 0; i < count; i++) {
        size_t place = i;
        for (; place > 0 && sorted[place - 1] > values[i]; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = values[i];
    }
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

Slope stats_slope(const double *x, const double *y, size_t count) {
    assert(count >= 3 && count <= STATS_MAX_POINTS);
    double slopes[MAX_PAIRS], mean_x = 0, mean_y = 0;
    size_t pairs = 0;
    for (size_t i = 0; i < count; i++) {
        mean_x += x[i] / (double)count;
        mean_y += y[i] / (double)count;
        for (size_t j = 0; j < i; j++)
            slopes[pairs++] = (y[i] - y[j]) / (x[i] - x[j]);
    }
    double slope = stats_median(slopes, pairs), residuals = 0, spread = 0;
    for (size_t i = 0; i < count; i++) {
        double dx = x[i] - mean_x, residual = y[i] - mean_y - slope * dx;
        residuals += residual * residual;
        spread += dx * dx;
    }
    return (Slope){.value = slope, .error = sqrt(residuals / (double)(count - 2) / spread)};
}

Fit stats_fit(const double *x, const double *y, size_t count) {
    double n = (double)count, mean_x = 0, mean_y = 0;
    for (size_t i = 0; i < count; i++) {
        mean_x += x[i];
        mean_y += y[i];
    }
    mean_x /= n;
    mean_y /= n;
    double x2 = 0, x3 = 0, x4 = 0, xy = 0, x2y = 0, y2 = 0;
    for (size_t i = 0; i < count; i++) {
        double dx = x[i] - mean_x, dy = y[i] - mean_y, square = dx * dx;
        x2 += square;
        x3 += square * dx;
        x4 += square * square;
        xy += dx * dy;
        x2y += square * dy;
        y2 += dy * dy;
    }
    /* The square, less what a line can stand in for. */
    double slope = xy / x2, spread = x4 - x2 * x2 / n - x3 * x3 / x2, along = x2y - slope * x3, left = y2 - slope * xy;
    bool is_bent = spread > 0 && left > MIN_RESIDUAL_SHARE * y2;
    return (Fit){mean_x, slope, is_bent ? 2 * along / spread : 0, is_bent ? along * along / spread / left : 0};
}

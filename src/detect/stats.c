#include "detect/stats.h"

#include <assert.h>
#include <math.h>

#define MAX_PAIRS (STATS_MAX_POINTS * (STATS_MAX_POINTS - 1) / 2)

double stats_median(const double *values, size_t count) {
    assert(count > 0 && count <= MAX_PAIRS);
    double sorted[MAX_PAIRS];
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

#include "detect/drift.h"

#include <math.h>

#include "base/macros.h"
#include "detect/stats.h"

#define MIN_POINTS 24
#define WINDOW_FACTOR 0.8
/* Growth must be this many times the noise about its line, and each third must have this share of its rate. */
#define MIN_GROWTH_OVER_NOISE 6.0
#define MIN_THIRD_SHARE (1.0 / 3)
/* Over an eighth of the window at a time, it must rise this often, and typically at this share of the rate. Three steps
 * touch fewer than half of those, and the teeth of a sawtooth rise much faster than their floor. */
#define LOCAL_PARTS 8
#define MIN_RISING_SHARE 0.65
#define RISING_RATE_SHARE 0.25
#define LOCAL_RATE_FACTOR 2.0
#define MEDIAN_TO_DEVIATION 1.48
#define OUTLIER_DEVIATIONS 2.5
#define STOPPED_RATE_SHARE 0.125
#define MIN_STOPPED_POINTS 4

static void add_point(Drift *drift, double t, double value) {
    if (drift->count == DRIFT_POINTS) {
        drift->point_s = 2.0 * (drift->t[DRIFT_POINTS - 1] - drift->t[0]) / DRIFT_POINTS;
        drift->count /= 2;
        for (size_t i = 0; i < DRIFT_POINTS / 2; i++) {
            drift->t[i] = (drift->t[2 * i] + drift->t[2 * i + 1]) / 2;
            drift->value[i] = (drift->value[2 * i] + drift->value[2 * i + 1]) / 2;
        }
    }
    drift->t[drift->count] = (float)t;
    drift->value[drift->count++] = (float)value;
}

bool drift_add(Drift *drift, double t, double value) {
    drift->group_t += t / DRIFT_GROUP;
    drift->group[drift->grouped++] = value;
    if (drift->grouped < DRIFT_GROUP)
        return false;
    drift->sum += stats_median(drift->group, DRIFT_GROUP);
    drift->sum_t += drift->group_t;
    drift->summed++;
    drift->group_t = drift->grouped = 0;
    double mean_t = drift->sum_t / drift->summed;
    if (t - drift->open_t < drift->point_s || (drift->count > 0 && !((float)mean_t > drift->t[drift->count - 1])))
        return false;
    add_point(drift, mean_t, drift->sum / drift->summed);
    drift->sum = drift->sum_t = drift->summed = 0;
    drift->open_t = t;
    return true;
}

typedef struct Points {
    const float *t, *value;
    int count;
} Points;

static Points latest(const Drift *drift, int count) {
    return (Points){drift->t + drift->count - count, drift->value + drift->count - count, count};
}

static size_t add_rates(Points points, int lag, double *rates) {
    for (int i = 0; i + lag < points.count; i++)
        rates[i] = ((double)points.value[i + lag] - points.value[i]) / ((double)points.t[i + lag] - points.t[i]);
    return (size_t)(points.count - lag);
}

/* As Theil-Sen, from the pairs that say most. */
static double median_rate(Points points) {
    double rates[STATS_MAX_VALUES];
    size_t count = 0;
    for (int sixths = 2; sixths <= 4; sixths++)
        count += add_rates(points, points.count * sixths / 6, rates + count);
    return stats_median(rates, count);
}

static bool rises_in_each_third(Points points, double rate) {
    int third = points.count / 3;
    for (int first = points.count - third; first >= 0; first -= third)
        if (median_rate((Points){points.t + first, points.value + first, third}) < MIN_THIRD_SHARE * rate)
            return false;
    return true;
}

static bool is_gradual(Points points, double rate) {
    double rates[DRIFT_POINTS], rising = 0;
    size_t count = add_rates(points, points.count / LOCAL_PARTS, rates);
    for (size_t i = 0; i < count; i++)
        rising += rates[i] > RISING_RATE_SHARE * rate;
    double usual = stats_median(rates, count);
    return rising >= MIN_RISING_SHARE * (double)count && usual > rate / LOCAL_RATE_FACTOR &&
           usual < rate * LOCAL_RATE_FACTOR;
}

static DriftLine fit_line(Points points, double min_growth) {
    double rate = median_rate(points), span = points.t[points.count - 1] - points.t[0];
    if (rate * span < min_growth)
        return (DriftLine){0};
    double t[DRIFT_POINTS], residuals[DRIFT_POINTS], distances[DRIFT_POINTS];
    size_t count = (size_t)points.count;
    for (size_t i = 0; i < count; i++)
        residuals[i] = points.value[i] - rate * (t[i] = points.t[i]);
    double middle = stats_median(residuals, count);
    for (size_t i = 0; i < count; i++)
        distances[i] = fabs(residuals[i] -= middle);
    double noise = MEDIAN_TO_DEVIATION * stats_median(distances, count);
    if (rate * span < MIN_GROWTH_OVER_NOISE * noise || !rises_in_each_third(points, rate))
        return (DriftLine){0};
    for (size_t i = 0; i < count; i++)
        residuals[i] = clamp(residuals[i], -OUTLIER_DEVIATIONS * noise, OUTLIER_DEVIATIONS * noise);
    double refined = fmax(rate + stats_fit(t, residuals, count).slope, rate / 2);
    return (DriftLine){t[0], refined, refined * span, noise, is_gradual(points, rate)};
}

DriftLine drift_find(const Drift *drift, double min_growth) {
    DriftLine found = {0};
    for (int count = drift->count; count >= MIN_POINTS && !found.is_gradual; count = (int)(count * WINDOW_FACTOR)) {
        DriftLine line = fit_line(latest(drift, count), min_growth);
        found = line.is_gradual || found.rate == 0 ? line : found;
    }
    return found;
}

bool drift_has_stopped(const Drift *drift, const DriftLine *line) {
    double since_t = drift->t[drift->count - 1] - MIN_GROWTH_OVER_NOISE * line->noise / line->rate;
    int count = MIN_STOPPED_POINTS;
    while (count < drift->count && drift->t[drift->count - count] > since_t)
        count++;
    return median_rate(latest(drift, count)) < STOPPED_RATE_SHARE * line->rate;
}

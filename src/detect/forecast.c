#include "detect/forecast.h"

#include <math.h>

/* However straight the past, the pace of real jobs moves by nearly a third with the load and their own phases. */
#define MIN_UNCERTAINTY 0.3
/* A later peak may stand higher or lower above the floor than those so far, by this share. */
#define PEAK_UNCERTAINTY 0.5
/* The range of the time left spans this many standard errors of the rate, if that is more. */
#define RANGE_ERRORS 2
/* At the range's slow end the rate is at least this share of the estimate. At its fast end the acceleration is this
 * factor. */
#define MIN_SLOWEST_SHARE 0.25
#define FASTEST_ACCELERATION 1.5
/* The pace wanders, so a straight line's rate is moved this share of the way to its rate at the end, within a bound. */
#define RECENT_SHARE 0.3
#define MAX_RECENT_SHARE 0.08
/* The peak is extrapolated from the window's end for at most this share of the window. */
#define MAX_EXTRAPOLATED_SHARE (1.0 / 6)

Forecast forecast_none(void) {
    return (Forecast){NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
}

static double time_to_cover(double room, double rate, double acceleration) {
    return room <= 0 ? 0 : 2 * room / (rate + sqrt(rate * rate + 2 * acceleration * room));
}

Forecast forecast_make(const Trend *trend, const Sample *now, double cap, double plateau) {
    Forecast forecast = forecast_none();
    double span = trend_span(trend), rate = trend->rate.value, acceleration = 0;
    if (trend->shape == SHAPE_ACCELERATING) {
        acceleration = trend->acceleration;
        rate += acceleration * span / 2;
    } else if (trend->shape == SHAPE_SLOWING) {
        rate = trend->late_rate;
    } else {
        rate += clamp(RECENT_SHARE * trend->acceleration * span / 2, -MAX_RECENT_SHARE * rate, MAX_RECENT_SHARE * rate);
    }
    forecast.rate_per_s = rate;
    bool has_steps = trend_is_over_steps(trend, now);
    if (has_steps) /* as it was over the window: a job that slows down still leaks the same in each step */
        forecast.per_step = (trend->shape == SHAPE_ACCELERATING ? rate : trend->rate.value) / trend->step_rate;

    /* The rest of the way is doubled, since it is the least certain figure here. */
    double swing = fmax(trend->peak - trend->floor, 0);
    if (plateau + fmax(plateau - now->value, 0) + swing < cap) {
        forecast.plateau = fmax(plateau, now->value);
        return forecast;
    }
    if (isinf(cap))
        return forecast;

    double faster = trend->peak_rate / trend->rate.value;
    double room =
        cap -
        fmax(trend->peak + trend->peak_rate * fmin(now->t - trend->end_t, MAX_EXTRAPOLATED_SHARE * span), now->value);
    double error = fmax(RANGE_ERRORS * trend->rate.error, MIN_UNCERTAINTY * rate);
    double slowest = fmax(fmin(rate - error, fmin(trend->early_rate, trend->late_rate)), MIN_SLOWEST_SHARE * rate);
    double fastest = fmax(rate + error, fmax(trend->early_rate, trend->late_rate));
    forecast.peak_rate_per_s = rate * faster;
    forecast.peak = cap - room;
    forecast.eta_s = time_to_cover(room, rate * faster, acceleration);
    forecast.eta_low_s =
        time_to_cover(room - PEAK_UNCERTAINTY * swing, fastest * faster, FASTEST_ACCELERATION * acceleration);
    forecast.eta_high_s = time_to_cover(room + PEAK_UNCERTAINTY * swing, slowest * faster, 0);
    if (has_steps)
        forecast.eta_steps = forecast.eta_s * rate / forecast.per_step;
    return forecast;
}

#include "detect/forecast.h"

#include <math.h>

/* However straight the past, the pace of real jobs moves by a quarter with the load and their own phases. */
#define MIN_UNCERTAINTY 0.25
/* The range of the time left spans this many standard errors of the rate, if that is more. */
#define RANGE_ERRORS 2
/* At the range's slow end the rate is at least this share of the estimate. At its fast end the acceleration is this
 * factor. */
#define MIN_SLOWEST_SHARE 0.25
#define FASTEST_ACCELERATION 1.5
/* The peak is extrapolated from the window's end for at most this share of the window. */
#define MAX_EXTRAPOLATED_SHARE (1.0 / 6)

Forecast forecast_none(void) {
    return (Forecast){NAN, NAN, NAN, NAN, NAN, NAN, NAN};
}

static double time_to_cover(double room, double rate, double acceleration) {
    return room <= 0 ? 0 : 2 * room / (rate + sqrt(rate * rate + 2 * acceleration * room));
}

Forecast forecast_make(const Trend *trend, const Sample *now, double cap, double plateau) {
    Forecast forecast = forecast_none();
    double span = trend_span(trend), rate = trend->rate.value, acceleration = 0;
    if (trend->shape == SHAPE_ACCELERATING) {
        /* The two rates stand half of the window apart, and the later one a third of it back from its end. */
        acceleration = (trend->late_rate - trend->early_rate) / (span / 2);
        rate = trend->late_rate + acceleration * span / 3;
    } else if (trend->shape == SHAPE_SLOWING) {
        rate = trend->late_rate;
    }
    forecast.rate_per_s = rate;
    if (trend->steps >= TREND_MIN_STEPS)
        forecast.per_step = rate / trend->step_rate;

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
    forecast.eta_s = time_to_cover(room, rate * faster, acceleration);
    forecast.eta_low_s = time_to_cover(room, fastest * faster, FASTEST_ACCELERATION * acceleration);
    forecast.eta_high_s = time_to_cover(room, slowest * faster, 0);
    if (trend->steps >= TREND_MIN_STEPS)
        forecast.eta_steps = forecast.eta_s * trend->step_rate;
    return forecast;
}

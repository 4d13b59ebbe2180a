#include "detect/forecast.h"

#include <math.h>

/* However straight the past, the pace of real jobs moves by a quarter with the load and their own phases. */
#define MIN_UNCERTAINTY 0.25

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
        /* The two rates stand half of the stretch apart, and the later one a third of it back from its end. */
        acceleration = (trend->late_rate - trend->early_rate) / (span / 2);
        rate = trend->late_rate + acceleration * span / 3;
    } else if (trend->shape == SHAPE_SLOWING) {
        rate = trend->late_rate;
    }
    forecast.rate_per_s = rate;
    if (trend->steps >= 2)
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
    double room = cap - fmax(trend->peak + trend->peak_rate * fmin(now->t - trend->end_t, span / 6), now->value);
    double error = fmax(2 * trend->rate.error, MIN_UNCERTAINTY * rate);
    double slowest = fmax(fmin(rate - error, fmin(trend->early_rate, trend->late_rate)), rate / 4);
    double fastest = fmax(rate + error, fmax(trend->early_rate, trend->late_rate));
    forecast.eta_s = time_to_cover(room, rate * faster, acceleration);
    forecast.eta_low_s = time_to_cover(room, fastest * faster, 1.5 * acceleration);
    forecast.eta_high_s = time_to_cover(room, slowest * faster, 0);
    if (trend->steps >= 2)
        forecast.eta_steps = forecast.eta_s * trend->step_rate;
    return forecast;
}

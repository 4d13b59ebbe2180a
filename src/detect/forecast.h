/* When a trend meets a cap. */
#pragma once

#include "detect/trend.h"

/* NAN stands for what is not known or does not apply. */
typedef struct Forecast {
    double rate_per_s;
    double per_step;
    double eta_s, eta_low_s, eta_high_s;
    double eta_steps;
    double peak, peak_rate_per_s; /* from which the time left is counted */
    double plateau;               /* set in the place of a time left, when growth is levelling off below the cap */
} Forecast;

Forecast forecast_none(void);

/* `cap` is infinite if there is none, and `plateau` NAN. */
Forecast forecast_make(const Trend *trend, const Sample *now, double cap, double plateau);

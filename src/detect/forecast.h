/* When a trend meets a line. */
#pragma once

#include "detect/trend.h"

/* NAN stands for what is not known or does not apply. */
typedef struct Forecast {
    double rate_per_s;
    double per_step;
    double eta_s, eta_low_s, eta_high_s;
    double eta_steps;
    double plateau; /* set in the place of a time left, when growth is levelling off below the line */
} Forecast;

Forecast forecast_none(void);

/* `line` is infinite if there is none, and `plateau` NAN. */
Forecast forecast_make(const Trend *trend, const Sample *now, double line, double plateau);

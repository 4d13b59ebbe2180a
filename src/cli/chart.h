#pragma once

#include "trace/series.h"

/* Draws memory against time in ASCII, with the limit if it is near enough to show. */
void chart_print(const Series *series, double limit);

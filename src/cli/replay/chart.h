#pragma once

#include "series/series.h"

/* Draws memory against time in ASCII, with the limit if it is near enough to show. `gpu` is -1 for the host. */
void chart_print(const Series *series, int gpu, double limit);

/* A job's whole life in a bounded number of rows. The newest are all kept. Before those, each interval of time keeps
 * only its lowest and highest row. */
#pragma once

#include <math.h>

#include "series/packed_rows.h"

#define SERIES_MAX_ROWS 2048

/* All zero at the start. */
typedef struct Series {
    PackedRows packed;
    size_t max_bytes; /* 0 for no bound but that on the rows */
} Series;

void series_add(Series *series, const Row *row);
void series_finish(Series *series);

/* Bounds it for a daemon that has `count` of them. */
void series_share_room(Series *series, size_t count);

typedef struct SeriesWindow {
    double from_s, to_s;
    size_t max_rows;
} SeriesWindow;

#define SERIES_WHOLE ((SeriesWindow){-INFINITY, INFINITY, SERIES_MAX_ROWS})

/* The monitor names the GPUs. Release the text with free(). */
char *series_to_csv(const Series *series, const Monitor *monitor, SeriesWindow window);

/* Adds the rows of our own CSV to an empty series, and their GPUs to a new monitor. It stops at the first line that is
 * not as series_to_csv writes it. */
void series_from_csv(Series *series, Monitor *monitor, const char *csv);

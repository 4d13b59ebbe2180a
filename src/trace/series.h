/* A job's whole life in a bounded number of rows. The newest are all kept. Before those, each stretch keeps only its
 * lowest and highest row. */
#pragma once

#include <math.h>

#include "trace/row.h"

#define SERIES_MOST_ROWS 2048
#define SERIES_RECENT_ROWS 512

/* All zero at the start. */
typedef struct Series {
    void *rows; /* a ring of the recent ones, and then the older; each with room for `gpu_count` GPUs */
    size_t capacity, gpu_count;
    size_t count, older_count;
    size_t added;
    size_t stretch; /* samples that one pair of older rows stands for; 0 while all are kept */
    size_t pending; /* samples in the last pair so far */
} Series;

void series_add(Series *series, const Row *row);

/* Oldest first. */
Row series_row(const Series *series, size_t index);

/* The row that is `share` of the way through its time. It must have one. */
size_t series_index_at(const Series *series, double share);
void series_finish(Series *series);

typedef struct SeriesWindow {
    double from_s, to_s;
    size_t most_rows;
} SeriesWindow;

#define SERIES_WHOLE ((SeriesWindow){-INFINITY, INFINITY, SERIES_MOST_ROWS})

/* The monitor names the GPUs. Release the text with free(). */
char *series_to_csv(const Series *series, const Monitor *monitor, SeriesWindow window);

/* Adds the rows of our own CSV to an empty series, and their GPUs to a new monitor. */
void series_from_csv(Series *series, Monitor *monitor, const char *csv);

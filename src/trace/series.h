/* A job's whole life in a bounded number of rows. As it ages, each stretch keeps only its lowest and highest row. */
#pragma once

#include "trace/row.h"

#define SERIES_MOST_ROWS 2048

/* All zero at the start. */
typedef struct Series {
    char *rows; /* each with room for `gpu_count` GPUs */
    size_t gpu_count;
    size_t count;
    size_t stretch; /* samples that one pair of rows stands for; 0 while all are kept */
    size_t pending; /* samples in the last pair so far */
} Series;

void series_add(Series *series, const Row *row);
Row series_row(const Series *series, size_t index);
void series_finish(Series *series);

/* The monitor names the GPUs. Release the text with free(). */
char *series_to_csv(const Series *series, const Monitor *monitor);

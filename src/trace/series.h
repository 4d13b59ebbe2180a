/* A job's whole life in a bounded number of rows. As it ages, each stretch keeps only its lowest and highest row. */
#pragma once

#include "trace/row.h"

#define SERIES_MOST_ROWS 2048

/* All zero at the start. */
typedef struct Series {
    Row *rows;
    size_t count;
    size_t stretch; /* samples that one pair of rows stands for; 0 while all are kept */
    size_t pending; /* samples in the last pair so far */
} Series;

void series_add(Series *series, const Row *row);
void series_finish(Series *series);

/* Release it with free(). */
char *series_to_csv(const Series *series);

/* One line of a trace: what `export` writes and `replay` reads. */
#pragma once

#include <stdio.h>

#include "detect/monitor.h"

/* NAN stands for what a trace does not have. */
typedef struct Row {
    double t;      /* seconds by the wall clock */
    double held_s; /* of those, spent paused or throttled */
    double memory, workers, shared, swapped;
    double processes, descriptors;
    double cpu_s, faults;
    double step;
} Row;

/* The columns of our own CSV. */
typedef struct Column {
    const char *name;
    size_t offset; /* in a Row */
    double unit;
    int decimals;
} Column;

#define ROW_COLUMNS 11
enum { COLUMN_TIME, COLUMN_MEMORY };
extern const Column row_columns[ROW_COLUMNS];

static inline double *row_cell(Row *row, int column) {
    return (double *)((char *)row + row_columns[column].offset);
}

Reading row_to_reading(const Row *row);
void row_write_header(FILE *out);
void row_write(FILE *out, Row row);

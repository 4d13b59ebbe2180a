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
    size_t gpu_count;
    GpuFigures gpus[MONITOR_MAX_GPUS];
} Row;

/* The columns of our own CSV. */
typedef struct Column {
    const char *name;
    size_t offset; /* in a Row */
    double unit;
    int decimals; /* 0 or 2 */
} Column;

#define ROW_COLUMNS 11
enum { COLUMN_TIME, COLUMN_MEMORY };
extern const Column row_columns[ROW_COLUMNS];

static inline double *row_cell(Row *row, int column) {
    return (double *)((char *)row + row_columns[column].offset);
}

Reading row_to_reading(const Row *row);
/* Hands a row to the detectors as one sample. Its GPUs must have their places in the monitor. */
void row_feed(const Row *row, const Reading *reading, Monitor *monitor);

/* Each GPU adds the columns gpu_DEVICE_kb, gpu_DEVICE_allocated_kb and gpu_DEVICE_cached_kb. */
#define GPU_COLUMNS 3
#define GPU_COLUMN_PREFIX "gpu_"
extern const char *const gpu_column_suffixes[GPU_COLUMNS];

/* Makes room for the GPU in that place. */
double *row_gpu_cell(Row *row, size_t place, int column);

/* The monitor names the GPUs. */
void row_write_header(FILE *out, const Monitor *monitor);
void row_write(FILE *out, Row row, const Monitor *monitor);

/* What each cell of a line is: a column of a Row, or one of a GPU. */
typedef struct RowLayout {
    size_t count;
    struct {
        int column, gpu; /* `gpu` is its place, or -1 */
    } cells[ROW_COLUMNS + GPU_COLUMNS * MONITOR_MAX_GPUS];
} RowLayout;

/* These read only what row_write_header and row_write give, without the newline, and change `line`. The header's GPUs
 * are added to the monitor. Other programs' tables are read by cli/replay/reader.h. */
bool row_parse_header(char *line, Monitor *monitor, RowLayout *ret);
bool row_parse(char *line, const RowLayout *layout, Row *ret);

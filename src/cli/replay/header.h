/* Which of a table's columns are which, from the line of their titles. */
#pragma once

#include "cli/replay/options.h"
#include "series/row.h"

#define HEADER_MAX_CELLS 1024

typedef struct Header {
    char separator; /* a blank stands for any run of them */
    int cell_count;
    int place[ROW_COLUMNS]; /* the cell of each column, or -1 */
    const char *names[ROW_COLUMNS];
    double unit[ROW_COLUMNS]; /* 0 if it is not known */
    int gpu_place[MONITOR_MAX_GPUS][GPU_COLUMNS];
    DeviceName devices[MONITOR_MAX_GPUS];
    size_t gpu_count;
    bool is_of_nvidia_smi;
    int key_place; /* the cell that tells one series from another, or -1 */
    char key_title[64];
} Header;

/* Returns HEADER_FOUND, or else how much the line looks like a header, from 0 up; or an error. */
#define HEADER_FOUND 100
int header_parse(const char *line, const ReaderOptions *options, Header *ret, Error *error);

/* "memory.used" names the column "memory.used [MiB]" too. */
bool header_is_titled(const char *cell, const char *name);

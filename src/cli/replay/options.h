#pragma once

#include "base/error.h"

/* All optional. Without them, the table must have our own columns `t` and `mem_kb`, or be a known tool's. */
typedef struct ReaderOptions {
    const char *time_column, *memory_column;
    double time_unit_s, memory_unit_bytes;
    const char *key_column, *key_value; /* only rows with this value are read */
    char decimal_mark;
} ReaderOptions;

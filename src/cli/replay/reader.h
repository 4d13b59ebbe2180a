/* Reads a table of time and memory, one row at a time, in constant memory. */
#pragma once

#include "base/error.h"
#include "series/row.h"

/* All optional. Without them, the table must have our own columns `t` and `mem_kb`. */
typedef struct ReaderOptions {
    const char *time_column, *memory_column;
    double time_unit_s, memory_unit_bytes;
    const char *key_column, *key_value; /* only rows with this value are read */
} ReaderOptions;

typedef struct Reader Reader;

/* The file stays the caller's. Release the reader with free(). */
Reader *reader_create(FILE *file, const ReaderOptions *options);

/* Returns 1 and a row, or 0 at the end. An error names the line and the cause. */
int reader_next(Reader *reader, Row *ret_row, Error *error);

/* Rows that were passed over because their memory was empty or "N/A". */
size_t reader_skipped(const Reader *reader);

/* Once a row has been read: the GPUs that the header names. The monitor must have had none of its own. */
void reader_place_gpus(const Reader *reader, Monitor *monitor);
const char *reader_gpu_name(const Reader *reader, size_t place);

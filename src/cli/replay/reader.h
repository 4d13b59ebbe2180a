/* Reads a table of time and memory, one row at a time, in constant memory. */
#pragma once

#include "base/error.h"
#include "cli/replay/options.h"
#include "series/row.h"

typedef struct Reader Reader;

/* The file stays the caller's. */
Reader *reader_create(FILE *file, const ReaderOptions *options);
void reader_destroy(Reader **reader);

/* Returns 1 and a row, or 0 at the end. An error names the line and the cause. */
int reader_next(Reader *reader, Row *ret_row, Error *error);

/* Rows that were passed over because their memory was empty or "N/A". */
size_t reader_skipped(const Reader *reader);

/* Whether the log has the sizes of child processes on lines of their own, which are left out. */
bool reader_has_left_out_children(const Reader *reader);

/* Once a row has been read: the GPUs that the header names. The monitor must have had none of its own. */
void reader_place_gpus(const Reader *reader, Monitor *monitor);
const char *reader_gpu_name(const Reader *reader, size_t place);

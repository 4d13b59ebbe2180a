/* Rows at the precision of our CSV, each kept as its difference from the one before: about 12 bytes in the place of
 * 88. They are added at the end and read from the start. */
#pragma once

#include "series/row.h"

#define PACKED_ROWS_MAX_CELLS (ROW_COLUMNS + GPU_COLUMNS * MONITOR_MAX_GPUS)

/* All zero at the start. */
typedef struct PackedRows {
    uint8_t *bytes;
    size_t size, capacity;
    size_t count, gpu_count;
    uint64_t last[PACKED_ROWS_MAX_CELLS];
} PackedRows;

/* Set `packed`, and leave the rest zero. */
typedef struct RowCursor {
    const PackedRows *packed;
    size_t offset;
    uint64_t cells[PACKED_ROWS_MAX_CELLS];
} RowCursor;

void packed_rows_add(PackedRows *packed, const Row *row);
void packed_rows_finish(PackedRows *packed);

/* Drops each row whose entry in `keep` is false. */
void packed_rows_filter(PackedRows *packed, const bool *keep);

/* Of the oldest and the newest row; NAN if there is none. */
double packed_rows_first_t(const PackedRows *packed);
double packed_rows_last_t(const PackedRows *packed);

/* Moves on to the next row, if there is one. */
bool packed_rows_next(RowCursor *cursor);
double packed_rows_time(const RowCursor *cursor);
Row packed_rows_row(const RowCursor *cursor);

#define FOR_EACH_PACKED_ROW(cursor, source) for (RowCursor cursor = {.packed = (source)}; packed_rows_next(&(cursor));)

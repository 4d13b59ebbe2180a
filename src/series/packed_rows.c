/* A row is a mask of the cells that changed, and then their differences, all as integers of seven bits a byte. */
#include "series/packed_rows.h"

#include <math.h>
#include <stdlib.h>

#define MAX_INTEGER 10
#define GROWTH_BYTES 1024

/* A cell is 0 for NAN, so that the first row, and a GPU that comes late, start out unknown. */
#define CELL_OF_ZERO (UINT64_C(1) << 62)
#define LARGEST 4e18

_Static_assert(PACKED_ROWS_MAX_CELLS <= 64, "the mask has a bit for each cell");

static double scale_of(size_t cell) {
    return cell < ROW_COLUMNS ? (row_columns[cell].decimals ? 100 : 1) / row_columns[cell].unit : 1.0 / KIB;
}

static double *field_of(Row *row, size_t cell) {
    return cell < ROW_COLUMNS
               ? row_cell(row, (int)cell)
               : row_gpu_cell(row, (cell - ROW_COLUMNS) / GPU_COLUMNS, (int)((cell - ROW_COLUMNS) % GPU_COLUMNS));
}

static double value_of(const uint64_t *cells, size_t cell) {
    return cells[cell] ? (double)(int64_t)(cells[cell] - CELL_OF_ZERO) / scale_of(cell) : NAN;
}

static size_t cell_count(const PackedRows *packed) {
    return ROW_COLUMNS + GPU_COLUMNS * packed->gpu_count;
}

static void put_integer(PackedRows *packed, uint64_t integer) {
    if (packed->size + MAX_INTEGER > packed->capacity) {
        packed->capacity += GROWTH_BYTES;
        packed->bytes = must(realloc(packed->bytes, packed->capacity));
    }
    for (; integer >= 128; integer >>= 7)
        packed->bytes[packed->size++] = (uint8_t)(integer | 128);
    packed->bytes[packed->size++] = (uint8_t)integer;
}

static uint64_t take_integer(RowCursor *cursor) {
    uint64_t integer = 0;
    for (int shift = 0;; shift += 7) {
        uint64_t byte = cursor->packed->bytes[cursor->offset++];
        integer |= (byte & 127) << shift;
        if (byte < 128)
            return integer;
    }
}

static void put_cells(PackedRows *packed, const uint64_t *cells) {
    uint64_t mask = 0;
    for (size_t i = 0; i < cell_count(packed); i++)
        mask |= (uint64_t)(cells[i] != packed->last[i]) << i;
    put_integer(packed, mask);
    for (; mask; mask &= mask - 1) {
        int i = __builtin_ctzll(mask);
        uint64_t difference = cells[i] - packed->last[i];
        put_integer(packed, difference << 1 ^ -(difference >> 63)); /* the sign in the lowest bit */
        packed->last[i] = cells[i];
    }
    packed->count++;
}

void packed_rows_add(PackedRows *packed, const Row *row) {
    packed->gpu_count = row->gpu_count > packed->gpu_count ? row->gpu_count : packed->gpu_count;
    Row whole = *row;
    uint64_t cells[PACKED_ROWS_MAX_CELLS] = {0};
    for (size_t i = 0; i < cell_count(packed); i++) {
        double value = *field_of(&whole, i) * scale_of(i);
        cells[i] = isnan(value) ? 0 : (uint64_t)llround(clamp(value, -LARGEST, LARGEST)) + CELL_OF_ZERO;
    }
    put_cells(packed, cells);
}

void packed_rows_finish(PackedRows *packed) {
    free(packed->bytes);
    *packed = (PackedRows){0};
}

void packed_rows_filter(PackedRows *packed, const bool *keep) {
    PackedRows kept = {.gpu_count = packed->gpu_count};
    FOR_EACH_PACKED_ROW (cursor, packed)
        if (*keep++)
            put_cells(&kept, cursor.cells);
    packed_rows_finish(packed);
    *packed = kept;
}

double packed_rows_first_t(const PackedRows *packed) {
    RowCursor cursor = {.packed = packed};
    return packed_rows_next(&cursor) ? packed_rows_time(&cursor) : NAN;
}

double packed_rows_last_t(const PackedRows *packed) {
    return value_of(packed->last, COLUMN_TIME);
}

bool packed_rows_next(RowCursor *cursor) {
    if (cursor->offset == cursor->packed->size)
        return false;
    for (uint64_t mask = take_integer(cursor); mask; mask &= mask - 1) {
        uint64_t folded = take_integer(cursor);
        cursor->cells[__builtin_ctzll(mask)] += folded >> 1 ^ -(folded & 1);
    }
    return true;
}

double packed_rows_time(const RowCursor *cursor) {
    return value_of(cursor->cells, COLUMN_TIME);
}

Row packed_rows_row(const RowCursor *cursor) {
    Row row = {0};
    for (size_t i = 0; i < cell_count(cursor->packed); i++)
        *field_of(&row, i) = value_of(cursor->cells, i);
    return row;
}

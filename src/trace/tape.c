/* A row is a mask of the cells that changed, and then their differences, all as integers of seven bits a byte. */
#include "trace/tape.h"

#include <math.h>
#include <stdlib.h>

#define LONGEST_INTEGER 10
#define GROWTH_BYTES 1024

/* A cell is 0 for NAN, so that a new tape, and a GPU that comes late, start out unknown. */
#define CELL_OF_ZERO (UINT64_C(1) << 62)
#define LARGEST 4e18

_Static_assert(TAPE_MOST_CELLS <= 64, "the mask has a bit for each cell");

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

static size_t cell_count(const Tape *tape) {
    return ROW_COLUMNS + GPU_COLUMNS * tape->gpu_count;
}

static void put_integer(Tape *tape, uint64_t integer) {
    if (tape->size + LONGEST_INTEGER > tape->capacity) {
        tape->capacity += GROWTH_BYTES;
        tape->bytes = must(realloc(tape->bytes, tape->capacity));
    }
    for (; integer >= 128; integer >>= 7)
        tape->bytes[tape->size++] = (uint8_t)(integer | 128);
    tape->bytes[tape->size++] = (uint8_t)integer;
}

static uint64_t take_integer(TapeCursor *cursor) {
    uint64_t integer = 0;
    for (int shift = 0;; shift += 7) {
        uint64_t byte = cursor->tape->bytes[cursor->offset++];
        integer |= (byte & 127) << shift;
        if (byte < 128)
            return integer;
    }
}

static void put_cells(Tape *tape, const uint64_t *cells) {
    uint64_t mask = 0;
    for (size_t i = 0; i < cell_count(tape); i++)
        mask |= (uint64_t)(cells[i] != tape->last[i]) << i;
    put_integer(tape, mask);
    for (; mask; mask &= mask - 1) {
        int i = __builtin_ctzll(mask);
        uint64_t difference = cells[i] - tape->last[i];
        put_integer(tape, difference << 1 ^ -(difference >> 63)); /* the sign in the lowest bit */
        tape->last[i] = cells[i];
    }
    tape->count++;
}

void tape_add(Tape *tape, const Row *row) {
    tape->gpu_count = row->gpu_count > tape->gpu_count ? row->gpu_count : tape->gpu_count;
    Row whole = *row;
    uint64_t cells[TAPE_MOST_CELLS] = {0};
    for (size_t i = 0; i < cell_count(tape); i++) {
        double value = *field_of(&whole, i) * scale_of(i);
        cells[i] = isnan(value) ? 0 : (uint64_t)llround(clamp(value, -LARGEST, LARGEST)) + CELL_OF_ZERO;
    }
    put_cells(tape, cells);
}

void tape_finish(Tape *tape) {
    free(tape->bytes);
    *tape = (Tape){0};
}

void tape_filter(Tape *tape, const bool *keep) {
    Tape kept = {.gpu_count = tape->gpu_count};
    FOR_EACH_ON_TAPE (cursor, tape)
        if (*keep++)
            put_cells(&kept, cursor.cells);
    tape_finish(tape);
    *tape = kept;
}

double tape_first_t(const Tape *tape) {
    TapeCursor cursor = {.tape = tape};
    return tape_next(&cursor) ? tape_time(&cursor) : NAN;
}

double tape_last_t(const Tape *tape) {
    return value_of(tape->last, COLUMN_TIME);
}

bool tape_next(TapeCursor *cursor) {
    if (cursor->offset == cursor->tape->size)
        return false;
    for (uint64_t mask = take_integer(cursor); mask; mask &= mask - 1) {
        uint64_t folded = take_integer(cursor);
        cursor->cells[__builtin_ctzll(mask)] += folded >> 1 ^ -(folded & 1);
    }
    return true;
}

double tape_time(const TapeCursor *cursor) {
    return value_of(cursor->cells, COLUMN_TIME);
}

Row tape_row(const TapeCursor *cursor) {
    Row row = {0};
    for (size_t i = 0; i < cell_count(cursor->tape); i++)
        *field_of(&row, i) = value_of(cursor->cells, i);
    return row;
}

/* Rows at the precision of our CSV, each kept as its difference from the one before: about 12 bytes in the place of
 * 88. They are added at the end and read from the start. */
#pragma once

#include "trace/row.h"

#define TAPE_MOST_CELLS (ROW_COLUMNS + GPU_COLUMNS * MONITOR_MOST_GPUS)

/* All zero at the start. */
typedef struct Tape {
    uint8_t *bytes;
    size_t size, capacity;
    size_t count, gpu_count;
    uint64_t last[TAPE_MOST_CELLS];
} Tape;

/* Set `tape`, and leave the rest zero. */
typedef struct TapeCursor {
    const Tape *tape;
    size_t offset;
    uint64_t cells[TAPE_MOST_CELLS];
} TapeCursor;

void tape_add(Tape *tape, const Row *row);
void tape_finish(Tape *tape);

/* Drops each row whose entry in `keep` is false. */
void tape_filter(Tape *tape, const bool *keep);

/* Of the oldest and the newest row; NAN if there is none. */
double tape_first_t(const Tape *tape);
double tape_last_t(const Tape *tape);

/* Moves on to the next row, if there is one. */
bool tape_next(TapeCursor *cursor);
double tape_time(const TapeCursor *cursor);
Row tape_row(const TapeCursor *cursor);

#define FOR_EACH_ON_TAPE(cursor, source) for (TapeCursor cursor = {.tape = (source)}; tape_next(&(cursor));)

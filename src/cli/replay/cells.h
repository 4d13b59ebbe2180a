/* The cells of a table, as programs and spreadsheets write them. */
#pragma once

#include "base/error.h"

/* Splits a line in place, undoing quotes and trimming. A space as the separator means any run of blanks.
 * Returns the number of cells, or -1 if a quote is left open. Cells beyond `most` are dropped. */
int cells_split(char *line, char separator, char **cells, int most);

/* Joins each cell to the one before it, with a blank, where they belong together. Returns how many are left. */
int cells_join(char **cells, int count, bool (*belongs)(const char *before, const char *cell));

/* A number with a decimal point or comma, perhaps grouped, and perhaps with a unit after it. A lone mark is taken as
 * decimal; see marks.h. Returns the unit, which may be empty, or NULL if it is no number. */
const char *cell_number(const char *cell, double *ret_value);

typedef enum ClockForm { CLOCK_NONE, CLOCK_OF_DAY, CLOCK_DATED } ClockForm;

/* "2026-01-31T14:00:05.2Z", "2026/01/31 14:00:05", "31.01.2026 14:00", "1/31/2026 2:00:05 PM" or "14:00:05". With
 * slashes the month comes first if it can, unless `is_day_first`. */
ClockForm cell_clock(const char *cell, bool is_day_first, double *ret_seconds);

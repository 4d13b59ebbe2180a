/* The cells of a table, as programs and spreadsheets write them. */
#pragma once

#include "base/error.h"

/* Splits a line in place, undoing quotes and trimming. A space as the separator means any run of blanks.
 * Returns the number of cells, or -1 if a quote is left open. Cells beyond `most` are dropped. */
int cells_split(char *line, char separator, char **cells, int most);

/* A number with a decimal point or comma, perhaps grouped, and perhaps with a unit after it. `grouped` says that a
 * lone mark before three digits groups thousands. Returns the unit, which may be empty, or NULL if it is no number. */
const char *cell_number(const char *cell, bool grouped, double *ret_value);

typedef enum ClockForm { CLOCK_NONE, CLOCK_OF_DAY, CLOCK_DATED } ClockForm;

/* "2026-01-31T14:00:05.2Z", "2026/01/31 14:00:05", "31.01.2026 14:00", "1/31/2026 2:00:05 PM" or "14:00:05". */
ClockForm cell_clock(const char *cell, double *ret_seconds);

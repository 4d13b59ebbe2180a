/* The text of the lines that a record names, by "FILE:LINE". The daemon opens no user's file, so `run` sends it. */
#pragma once

#include "record/record.h"

#define SOURCE_MAX_LINE 160

/* Release it with free(). */
char *source_key(const Location *location);

/* Calls `visit` for each location of the outcome, the breakdowns and the sites' history, the most telling first. */
void source_each_location(const Record *record, void (*visit)(const Location *location, void *context), void *context);

/* Takes those that the record names, as far as there is room, and drops those that it no longer does. */
void source_take_lines(Record *record, const json_t *given);

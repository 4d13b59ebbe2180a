/* What several commands print. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "base/units.h"

/* Control characters and all that is not ASCII are escaped, so it is safe on a terminal too. */
void output_json(FILE *out, const json_t *value);

/* "-" where the figure is null. */
Phrase output_size(const json_t *object, const char *key);
Phrase output_duration(const json_t *object, const char *key);

/* Local time of day, with the date unless it is today's. */
Phrase output_clock(double unix_s);

/* A day ago. */
double output_recent_unix_s(void);

/* Drops the items whose time under `key` is before that. A daemon of an earlier release sends them all. */
void output_keep_recent(json_t *items, const char *key);

/* On standard output, made safe for a terminal. */
void output_line(const char *line);

/* 124 if leakbrake ended it, and otherwise what a shell would give; 0 if that is not known. */
int output_exit_status(const json_t *job);

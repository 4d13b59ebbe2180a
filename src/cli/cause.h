/* A cause as people read it. */
#pragma once

#include "base/json.h"
#include "base/text.h"

/* The text of its lines as the probe read them, by "FILE:LINE". We cannot read a notebook's cell or a container's file.
 */
json_t *cause_source_lines(const json_t *cause);

/* "inner (a.c:3) < outer": each is called by the next. */
Text native_frames_describe(const json_t *frames, size_t max_count);

/* Hands `print` each line: the places with their source text, then the summary and the advice. */
void cause_print(const json_t *cause, void (*print)(const char *line));

void cause_print_first_line(const json_t *cause, void (*print)(const char *line));

/* For `print`: an indented line on standard error, or on standard output. */
void cause_line_to_log(const char *line);
void cause_line_to_output(const char *line);

/* Each with its source line. `source_lines` is the job's, or NULL. */
void locations_print(const json_t *locations, const json_t *source_lines, void (*print)(const char *line));

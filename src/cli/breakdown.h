/* Prints what held a job's memory. */
#pragma once

#include "base/json.h"

/* A title, and then at most `max_sites` and what is left. `source_lines` may be NULL. */
void breakdown_print(const json_t *top, const json_t *source_lines, size_t max_sites, void (*print)(const char *line));

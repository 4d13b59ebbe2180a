/* Prints how a job ended. */
#pragma once

#include "base/json.h"
#include "base/text.h"

/* Empty while it runs. It is worked out here if the daemon is of an earlier release. */
Text outcome_describe(const json_t *job, bool is_read_now);

/* Its lines and its advice. */
void outcome_print_lines(const json_t *job, void (*print)(const char *line));

/* What held the memory at the end, or at the peak if that says more. Nothing if no line was recorded. */
void outcome_print_memory(const json_t *job, size_t max_sites, void (*print)(const char *line));

/* Of a job or a resource that grew: "was leaking 2 MiB per step", without the forecast, which no longer holds. */
Text outcome_past_growth(const json_t *figures);

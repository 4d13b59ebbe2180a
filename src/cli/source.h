/* The user's source lines, which only the user's own process may read. */
#pragma once

#include "base/json.h"
#include "base/paths.h"
#include "base/text.h"

/* "train.py:57   vectors.append(row)", with the path from the current directory on. `known` is a job's source_lines, or
 * NULL. A file that has changed after `unchanged_since_unix_s` is not quoted. */
Text source_describe(const json_t *location, const json_t *known, double unchanged_since_unix_s);

/* Adds the lines that the job names and has no text for to its source_lines, and returns just those. */
json_t *source_fill_in(json_t *job);

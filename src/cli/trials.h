/* Tells apart jobs that have the same name, as the trials of a sweep do. */
#pragma once

#include "base/json.h"

/* By job id: the labels and arguments in which it differs from the others of its name, as one word. */
json_t *trials_describe(const json_t *jobs);

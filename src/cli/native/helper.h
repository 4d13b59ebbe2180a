/* lb-symbols: looks up the names for a job's native stacks, with its owner's rights, until the job has ended. */
#pragma once

#include "base/json.h"
#include "base/paths.h"

void symbols_helper_start(const Path *socket, json_t *job);

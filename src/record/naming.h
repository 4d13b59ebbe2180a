/* What a job is called, and how much of its command is kept. */
#pragma once

#include "base/json.h"

#define NAMING_MAX_COMMAND 4096

/* From the text of /proc/PID/cmdline. */
json_t *naming_split_command(const char *arguments, size_t length);

/* The words of `command` that fit the limit. */
json_t *naming_bound_command(json_t *command);

/* The script or module that an interpreter or launcher runs, or else the program. Never any other argument. */
json_t *naming_default_name(json_t *command, const char *fallback);

/* Programs into which nothing can be preloaded. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* Both say why that has no recorder, or nothing. `command` is looked for on PATH. */
Text program_check_command(const char *command);
Text program_check_process(pid_t pid, const char *name);

#pragma once

#include "cli/run/attempt.h"

/* The last lines of `run`: how the job ended, its peak and verdict, what was done, and a limit for next time. */
void summary_print(const AttemptResult *result);

/* One line on standard error, after the program's name. Control characters are spelled out. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);

/* Only with LEAKBRAKE_LOG=debug in the environment. */
#define log_debug(...) (log_is_debugging() ? log_line("debug: " __VA_ARGS__) : (void)0)
bool log_is_debugging(void);

/* From now on, a line that a full pipe or a stopped terminal cannot take is dropped and not waited for. */
void log_never_wait(void);

/* Ends the line that a progress bar may have left open on standard error. */
void log_start_line(void);

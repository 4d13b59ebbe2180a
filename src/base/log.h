/* One line on standard error, after the program's name. Control characters are spelled out. */
#pragma once

#include "base/macros.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);

/* From now on, a line that a full pipe or a stopped terminal cannot take is dropped and not waited for. */
void log_never_wait(void);

/* Ends the line that a progress bar may have left open on standard error. */
void log_start_line(void);

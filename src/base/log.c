#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

static bool never_wait;

void log_never_wait(void) {
    never_wait = true;
}

void log_line(const char *format, ...) {
    char raw[2048], printable[3072], line[3200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    text_copy_printable(printable, sizeof printable, raw);
    int length = snprintf(line, sizeof line, "%.64s: %s\n", program_invocation_short_name, printable);

    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (never_wait && poll(&output, 1, 0) != 1)
        return;
    UNUSED ssize_t written = write(STDERR_FILENO, line, (size_t)length);
}

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

static bool never_wait;

void log_never_wait(void) {
    never_wait = true;
}

bool log_is_debugging(void) {
    return strcasecmp(getenv("LEAKBRAKE_LOG") ?: "", "debug") == 0;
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

void log_start_line(void) {
    struct winsize screen;
    struct stat status;
    char last = '\n';
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &screen) == 0) {
        /* A line's width of blanks wraps only if the cursor was not at the start, and erases nothing before it. */
        dprintf(STDERR_FILENO, "%*s\r", screen.ws_col, "");
    } else if (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode)) {
        AUTO_CLOSE int fd = file_open_at(AT_FDCWD, "/proc/self/fd/2");
        if (pread(fd, &last, 1, status.st_size - 1) == 1 && last != '\n')
            dprintf(STDERR_FILENO, "\n");
    } else { /* what went into a pipe cannot be seen, and may be a progress bar */
        dprintf(STDERR_FILENO, "\n");
    }
}

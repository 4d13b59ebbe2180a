#include "recorder/large_requests.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/termination_message.h"

static struct {
    double min_bytes; /* 0 if none are noted */
    char path[256];
    char message[TERMINATION_MAX_BYTES + 1], request[TERMINATION_MAX_REQUEST_BYTES];
} large;

void large_requests_start(void) {
    char *rest;
    large.min_bytes = (double)strtoll(getenv(TERMINATION_VARIABLE) ?: "", &rest, 10);
    snprintf(large.path, sizeof large.path, "%s", rest + (*rest == ':'));
}

/* By system calls, which no hook sees and no cancellation interrupts. */
void large_requests_note(double bytes, const char *file, uint32_t line) {
    if (large.min_bytes <= 0 || bytes < large.min_bytes)
        return;
    int length = snprintf(large.request, sizeof large.request, TERMINATION_REQUEST "%lld MiB, at %.400s:%u\n",
                          (long long)bytes >> 20, file, line);
    long fd = syscall(SYS_openat, AT_FDCWD, large.path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    long size = syscall(SYS_read, fd, large.message, TERMINATION_MAX_BYTES);
    large.message[size > 0 ? size : 0] = '\0';
    const char *earlier = strstr(large.message, "\n" TERMINATION_REQUEST);
    long offset = earlier ? earlier + 1 - large.message : size;
    if (strncmp(large.message, TERMINATION_START, strlen(TERMINATION_START)) == 0 &&
        syscall(SYS_pwrite64, fd, large.request, length, offset) == length)
        syscall(SYS_ftruncate, fd, offset + length);
    syscall(SYS_close, fd);
}

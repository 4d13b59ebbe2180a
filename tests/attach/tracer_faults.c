/* Preloaded into leakbrake. With DIE_AT=N, the process that makes the Nth step of an attach is killed just after it.
 * With HOLD_LOG, each time that a target was held is added to that file, in seconds. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define DETACH 17
#define INTERRUPT 0x4207

long ptrace(int request, pid_t pid, void *address, void *data);

static long step(long result) {
    static int count;
    const char *last = getenv("DIE_AT");
    if (last && ++count == strtol(last, NULL, 10))
        raise(SIGKILL);
    return result;
}

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

long ptrace(int request, pid_t pid, void *address, void *data) {
    static double stopped_s;
    if (request == INTERRUPT)
        stopped_s = now_s();
    long result = ((typeof(&ptrace))dlsym(RTLD_NEXT, "ptrace"))(request, pid, address, data);
    double held_s = now_s() - stopped_s;
    const char *log = getenv("HOLD_LOG");
    if (request == DETACH && log) {
        int fd = open(log, O_WRONLY | O_APPEND | O_CREAT, 0600);
        dprintf(fd, "%f\n", held_s);
        close(fd);
    }
    return step(result);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset) {
    return step(((typeof(&pwrite))dlsym(RTLD_NEXT, "pwrite"))(fd, bytes, size, offset));
}

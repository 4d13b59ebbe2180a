#pragma once

#include <time.h>

/* Not base/clock.h, whose speed is the daemon's to set. */
static inline double seconds_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double now_s(void) {
    return seconds_of(CLOCK_MONOTONIC);
}

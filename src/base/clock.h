#pragma once

#include <time.h>

static inline double clock_seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double clock_now_s(void) {
    return clock_seconds(CLOCK_MONOTONIC);
}

static inline double clock_unix_s(void) {
    return clock_seconds(CLOCK_REALTIME);
}

static inline struct timespec clock_timespec(double seconds) {
    time_t whole = (time_t)seconds;
    return (struct timespec){.tv_sec = whole, .tv_nsec = (long)((seconds - (double)whole) * 1e9)};
}

static inline void clock_sleep(double seconds) {
    struct timespec span = clock_timespec(seconds);
    nanosleep(&span, NULL);
}

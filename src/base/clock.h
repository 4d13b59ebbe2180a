#pragma once

#include <stdint.h>
#include <time.h>

static inline double clock_seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* How many seconds pass on clock_now_s in a real one. Only tests make it more than 1. */
__attribute__((weak)) double clock_speed = 1; /* weak, so that this header needs nothing linked in */

static inline double clock_now_s(void) {
    return clock_speed * clock_seconds(CLOCK_MONOTONIC);
}

/* A time of clock_now_s, as the event loop's timers take it. */
static inline uint64_t clock_to_timer_us(double seconds) {
    return (uint64_t)(seconds / clock_speed * 1e6) + 1;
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

/* Small helpers that every layer uses. Nothing here makes a system call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define KIB 1024.0
#define MIB (1024.0 * KIB)
#define GIB (1024.0 * MIB)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))
#define CLEANUP(function) __attribute__((cleanup(function)))

static inline void free_pointer(void *pointer) {
    free(*(void **)pointer);
}
#define AUTO_FREE CLEANUP(free_pointer)

static inline double clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

/* For small allocations, whose failure leaves nothing useful to do. */
static inline void *must(void *allocated) {
    if (!allocated)
        abort();
    return allocated;
}

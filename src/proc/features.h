/* What old kernels and sandboxes lack. Each has a fallback, which naming it in LEAKBRAKE_WITHOUT forces. */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424 /* headers from before Linux 5.1 */
#endif

typedef enum Feature {
    FEATURE_PIDFD,
    FEATURE_SMAPS_ROLLUP,
    FEATURE_CHILDREN,
    FEATURE_PSS,          /* /proc tells which pages are shared, and which are of files */
    FEATURE_SIGNAL_MASKS, /* /proc tells which signals a process handles */
    FEATURE_COUNT
} Feature;

/* Safe in any thread. */
bool feature_is_there(Feature feature);
const char *feature_name(Feature feature);

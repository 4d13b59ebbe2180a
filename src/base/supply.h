#pragma once

/* Free memory and swap of a machine or cgroup, in bytes. */
typedef struct Supply {
    double total, available;
    double swap_free, swap_used;
} Supply;

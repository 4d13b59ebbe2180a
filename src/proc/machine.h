/* Counters of the whole machine. For one thread only. */
#pragma once

#include "base/supply.h"

int machine_read_supply(Supply *ret);

/* Cheap counters that limit what can have happened to a job since its last scan. NAN where the kernel lacks them. */
typedef struct MachineCounters {
    double lazily_freed; /* bytes given up with MADV_FREE since boot */
    double shmem;        /* bytes of shared memory, mapped or not */
} MachineCounters;

/* Read again only if the last reading is more than a few milliseconds old. */
MachineCounters machine_counters(double now_s);

/* Processes that the kernel's OOM killer has ended since boot; NAN before Linux 4.13. */
double machine_oom_kills(void);

/* Changes whenever anything on the machine forks. 0 if unknown. */
long machine_last_pid(void);

/* Differs after each boot, and so tells whether stored PIDs and start times still mean anything. */
const char *machine_boot_id(void);

/* Counters of the whole machine. For one thread only. */
#pragma once

#include "base/supply.h"

int machine_read_supply(Supply *ret);

/* Processes that the kernel's OOM killer has ended since boot; NAN before Linux 4.13. */
double machine_oom_kills(void);

/* Changes whenever anything on the machine forks. 0 if unknown. */
long machine_last_pid(void);

/* Differs after each boot, and so tells whether stored PIDs and start times still mean anything. */
const char *machine_boot_id(void);

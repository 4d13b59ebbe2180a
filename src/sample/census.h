/* Every process on the machine, through libproc2 or libprocps. A census takes tens of milliseconds. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

typedef struct CensusEntry {
    pid_t pid, parent;
    uid_t uid;
    uint64_t start_ticks;
    double held;
    char name[32];
} CensusEntry;

typedef struct Census {
    size_t count;
    CensusEntry entries[]; /* by PID */
} Census;

/* Safe in any thread. NULL on failure; release it with free(). */
Census *census_take(void);

/* NULL if it is not there. */
const CensusEntry *census_find(const Census *census, pid_t pid);

/* How much `entry` has grown since `earlier`: all that it holds, if it is new. */
double census_growth(const Census *earlier, const CensusEntry *entry);

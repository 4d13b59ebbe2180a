/* Every process on the machine, through libproc2 or libprocps. Listing them takes tens of milliseconds. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

typedef struct ListedProcess {
    pid_t pid, parent;
    uid_t uid;
    uint64_t start_ticks;
    double held;
    char name[32];
} ListedProcess;

typedef struct ProcessList {
    size_t count;
    ListedProcess entries[]; /* by PID */
} ProcessList;

/* Safe in any thread. NULL on failure; release it with free(). */
ProcessList *process_list_take(void);

/* NULL if it is not there. */
const ListedProcess *process_list_find(const ProcessList *process_list, pid_t pid);

/* How much `entry` has grown since `earlier`: all that it holds, if it is new. */
double process_list_growth(const ProcessList *earlier, const ListedProcess *entry);

/* After this, only process_list_first_child can search it. */
void process_list_sort_by_parent(ProcessList *process_list);

/* The place where the entries with that parent begin, or would. */
size_t process_list_first_child(const ProcessList *by_parent, pid_t parent);

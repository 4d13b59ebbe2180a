/* Reading cgroups, v2 and v1. Nothing here changes one. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/supply.h"

typedef struct CgroupPath {
    char path[1024]; /* as in /proc/PID/cgroup */
    bool v1;
} CgroupPath;

/* The cgroup that accounts for the memory of the process with this /proc directory. */
int cgroup_of_process(int directory, CgroupPath *ret);

/* Steps up one level. False at the root. */
bool cgroup_to_parent(CgroupPath *cgroup);

bool cgroup_contains(const CgroupPath *outer, const CgroupPath *inner);

/* A descriptor of its directory, or a negative errno. */
int cgroup_open(const CgroupPath *cgroup);

/* Where it stops or stalls its processes. Infinite if it does not. */
double cgroup_limit(int directory, bool v1);

/* What is left under its limit. -ENODATA if that is no tighter than the machine. */
int cgroup_read_supply(int directory, bool v1, const Supply *machine, Supply *ret);

/* The kernel's own account of a cgroup, with files in /dev/shm that nobody maps. */
typedef struct Charge {
    double anonymous, shmem, swapped;
    bool frees_lazily; /* it has used MADV_FREE, and `anonymous` counts such pages */
} Charge;

/* v2 only. */
int cgroup_read_charge(int directory, Charge *ret);

bool cgroup_is_populated(int directory);
double cgroup_oom_kills(int directory);

/* Of the process with this /proc directory, at any depth. */
bool cgroup_has_process(const CgroupPath *cgroup, int process_directory);

/* Visits the processes of a cgroup and of those below it, for as long as `visit` returns true. */
bool cgroup_each_process(int directory, bool (*visit)(pid_t pid, void *context), void *context);

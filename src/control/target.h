/* What a job is to be made of, opened and checked: who may have which processes watched. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "proc/tree.h"

typedef struct Target {
    Process main, keeper;
    int cgroup; /* its directory, or -1 for a process and its descendants */
    CgroupPath path;
} Target;

#define TARGET_NONE ((Target){.main = PROCESS_NONE, .keeper = PROCESS_NONE, .cgroup = -1})

void target_finish(Target *target);

/* A PID from another namespace would name some other process here. */
int target_check_namespace(pid_t caller, Error *error);

int target_open_process(uid_t owner, const json_t *number, Process *ret, Error *error);

/* `path` is as in /proc/PID/cgroup, with or without the mount point. The owner's rights are not checked.
 * Unless the target has a main process already, one of the cgroup's becomes that. */
int target_of_cgroup(const char *path, Target *target, Error *error);

/* Whether `uid` could itself freeze and kill all that is in the cgroup. */
bool target_cgroup_belongs_to(int directory, uid_t uid);

/* The real group and the supplementary ones. NULL if the process has gone. */
json_t *target_gids(pid_t pid);

/* Those of whoever connected, even if that process has exited since. NULL if they cannot be read. */
json_t *target_gids_of_peer(int socket);

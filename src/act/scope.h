/* A transient systemd scope for one job. The job's owner creates and changes it, never the daemon. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/paths.h"

typedef struct Scope {
    char unit[96];
    bool user_manager;
} Scope;

/* Moves `pid`, which must not have started its work yet, into a new scope. `error` says why not. */
int scope_create(pid_t pid, Scope *ret, Error *error);

/* Whether scope_create could be expected to work. */
int scope_check(Error *error);

/* Has the kernel hold the scope to `bytes`, with no swap. Infinity lifts that. */
int scope_set_hard_limit(const Scope *scope, double bytes, Error *error);

/* The cgroup of a running unit: the user's own if there is one of that name, else the system's. */
int scope_find_unit(const char *name, Path *ret_cgroup, Error *error);

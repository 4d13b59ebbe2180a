/* Memory that jobs compete for: the machine's, or that of a cgroup with a limit. */
#pragma once

#include "detect/detector.h"
#include "policy/culprit.h"
#include "proc/cgroup.h"
#include "record/alert.h"

typedef struct Pool {
    struct Pool *next;
    int directory; /* of the cgroup; -1 for the machine */
    CgroupPath cgroup;
    size_t users;

    Supply supply;
    double reserve;
    bool readable;
    double calm_swap; /* swap in use when memory was last plentiful */
    Detector *others; /* follows whatever is not in a registered job */

    double others_rise; /* their growth during this shortage */
    double due_s;
    Alert *alert; /* the open one, or NULL */

    /* Each is private to the module of its name. */
    struct ReserveWatch *reserve_watch;
    struct Unregistered *unregistered;
} Pool;

/* Takes over `directory`. */
Pool *pool_create(int directory, const CgroupPath *cgroup);
void pool_destroy(Pool *pool);

/* `reserve` is the administrator's choice for the machine, or 0. */
void pool_refresh(Pool *pool, const Supply *machine, double reserve);

/* Memory and swap together. */
double pool_free(const Pool *pool);

/* What jobs can take before the reserve is reached. Infinite if unknown. */
double pool_room(const Pool *pool);

bool pool_is_at_reserve(const Pool *pool);

/* "the machine", or the cgroup's path. */
const char *pool_name(const Pool *pool);

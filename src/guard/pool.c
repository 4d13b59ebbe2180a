#include "guard/pool.h"

#include <math.h>

#include "base/file.h"

Pool *pool_create(int directory, const CgroupPath *cgroup) {
    Pool *pool = must(calloc(1, sizeof *pool));
    pool->directory = directory;
    pool->calm_swap = INFINITY;
    if (cgroup)
        pool->cgroup = *cgroup;
    return pool;
}

void pool_destroy(Pool *pool) {
    file_close(&pool->directory);
    if (pool->others)
        detector_finish(pool->others);
    free(pool->others);
    free(pool);
}

void pool_refresh(Pool *pool, const Supply *machine, double reserve) {
    bool is_machine = pool->directory < 0;
    if (is_machine)
        pool->supply = *machine;
    pool->readable = machine->total > 0 &&
                     (is_machine || cgroup_read_supply(pool->directory, pool->cgroup.v1, machine, &pool->supply) >= 0);
    if (!pool->readable)
        return;
    const Supply *supply = &pool->supply;
    pool->reserve = is_machine && reserve > 0 ? reserve : culprit_default_reserve(supply->total);
    pool->calm_swap =
        supply->available > 4 * pool->reserve ? supply->swap_used : fmin(pool->calm_swap, supply->swap_used);
    if (!pool->others) {
        pool->others = must(calloc(1, sizeof *pool->others));
        detector_init(pool->others, pool->reserve / 8); /* the kernel's estimate of free memory moves in lumps */
    }
}

double pool_free(const Pool *pool) {
    return pool->supply.available + pool->supply.swap_free;
}

double pool_room(const Pool *pool) {
    if (!pool->readable)
        return INFINITY;
    /* With swap, the guard steps in once a reserve's worth has been pushed out. */
    const Supply *supply = &pool->supply;
    double swap_allowed = clamp(pool->reserve - (supply->swap_used - pool->calm_swap), 0, supply->swap_free);
    return fmax(supply->available - pool->reserve, 0) + swap_allowed;
}

bool pool_is_at_reserve(const Pool *pool) {
    return pool->readable && culprit_at_reserve(&pool->supply, pool->reserve, pool->supply.swap_used - pool->calm_swap);
}

const char *pool_name(const Pool *pool) {
    return pool->directory < 0 ? "the machine" : pool->cgroup.path;
}

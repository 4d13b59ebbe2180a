/* The machine guard: keeps a pool from running dry, at the cost of the job that is draining it and no other. */
#pragma once

#include "guard/guard.h"

/* Takes a look at a pool whose supply has just been read, and sets when the next is due. */
void reserve_watch(Guard *guard, Pool *pool, double now_s);

void reserve_drop_unused_pools(Registry *registry);

/* Before the pool is destroyed. */
void reserve_finish(Pool *pool);

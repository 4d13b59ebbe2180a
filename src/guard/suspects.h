/* Who may be draining a pool: each of its jobs, and all unregistered processes as one. */
#pragma once

#include "guard/guard.h"

/* `suspects` has room for one more than the pool's users. Returns how many there are. */
size_t suspects_list(const Guard *guard, const Pool *pool, Suspect *suspects);

void suspects_log(const Pool *pool, const Suspect *suspects, size_t count);

/* Whether this job is the one to blame, should its tightest pool reach the reserve now. */
bool suspects_would_blame(const Guard *guard, const Job *job);

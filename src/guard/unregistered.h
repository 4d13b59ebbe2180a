/* Names the process behind a shortage that no registered job caused. */
#pragma once

#include "guard/guard.h"

/* Lists all processes now and then as the pool drains, and once more for the alert when the pool wants one. */
void unregistered_watch(Guard *guard, Pool *pool, double now_s);

/* No job is to blame for a shortage. Returns false if that is already known. */
bool unregistered_call_for_alert(Pool *pool);

void unregistered_start(Pool *pool);
void unregistered_finish(Pool *pool);

/* Whether work beside the loop refers to the pool. */
bool unregistered_is_busy(const Pool *pool);

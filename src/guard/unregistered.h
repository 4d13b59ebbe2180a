/* Names the process behind a shortage that no registered job caused. */
#pragma once

#include "guard/guard.h"

/* Lists all processes now and then as the pool drains, and once more for the alert when the pool wants one. */
void unregistered_watch(Guard *guard, Pool *pool, double now_s);

/* Names the process behind a shortage that no registered job caused. */
#pragma once

#include "daemon/guard.h"

/* Takes a census now and then as the pool drains, and one more for the alert when the pool wants one. */
void outsiders_watch(Guard *guard, Pool *pool, double now_s);

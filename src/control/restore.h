/* Brings back what an earlier daemon stored. */
#pragma once

#include "guard/guard.h"

/* Opens the store at `path`, loads the finished jobs, and watches again those whose processes are still there. */
void restore_all(Guard *guard, const char *path, const char *socket);

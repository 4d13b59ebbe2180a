/* Keeps the registry in the store, and brings it back when the daemon starts. */
#pragma once

#include "daemon/guard.h"

/* Loads the finished jobs, and takes up those that still run. If it fails, the guard works without a store. */
void archive_open(Guard *guard, const char *path);

/* Starts writing whatever has changed, unless a write is in flight. */
void archive_save(Guard *guard);

/* Writes the rest, and waits for that. */
void archive_close(Guard *guard);

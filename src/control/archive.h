/* Keeps the registry in the store, and brings it back when the daemon starts. */
#pragma once

#include "guard/guard.h"

/* Loads the finished jobs, and takes up those that still run. If it fails, the guard works without a store. */
void archive_open(Guard *guard, const char *path, const char *socket);

/* Call it when a job's settings change, or it is paused or resumed. A daemon that comes after a crash then does not
 * act on the stored record, even if the store has failed meanwhile. */
int archive_keep_unsaved(Job *job);

/* The same, for a running job that is about to be forgotten. */
void archive_keep_forgotten(const Job *job);

/* Starts writing whatever has changed, unless a write is in flight. */
void archive_save(Guard *guard);

/* For an answer that must not be given before what it says is stored. 0 if nothing need be waited for. */
uint64_t archive_ticket(const Guard *guard);

/* Also true once the store has failed or stalled: protection does not wait for a disk. */
bool archive_has_settled(const Guard *guard, uint64_t ticket, double now_s);
#define ARCHIVE_PATIENCE_S 2.0

/* Writes the rest, and waits for that. */
void archive_close(Guard *guard);

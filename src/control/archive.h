/* Keeps the registry in the store. */
#pragma once

#include "guard/registry.h"
#include "store/store.h"

/* Hands each stored job to `take`. If it fails, the daemon works without a store. */
int archive_open(const char *path, void (*take)(const char *id, const char *document, void *context), void *context);

/* NULL if nothing is kept. */
Store *archive_store(void);

/* Why nothing is being saved, or empty. */
const char *archive_trouble(void);

/* Whether there is a store, and the last write to it failed. */
bool archive_is_failing(void);

/* Call it when a job's settings change, or it is paused or resumed. A daemon that comes after a crash then does not
 * act on the stored record, even if the store has failed meanwhile. */
int archive_keep_unsaved(Job *job);

/* The same, for a running job that is about to be forgotten. */
void archive_keep_forgotten(const Job *job);

/* Starts writing whatever has changed, unless a write is in flight. */
void archive_save(Registry *registry);

/* When a write that failed is to be tried again. Otherwise infinite. */
double archive_due_s(void);

/* For an answer that must not be given before what it says is stored. 0 if nothing need be waited for. */
uint64_t archive_ticket(const Registry *registry);

/* Also true once the store has failed or stalled: protection does not wait for a disk. */
bool archive_has_settled(uint64_t ticket, double now_s);
#define ARCHIVE_PATIENCE_S 2.0

/* Writes the rest, and waits for that. */
void archive_close(Registry *registry);

/* Writes jobs to the store, beside the loop, and says when a finished one need no longer stay in memory. */
#pragma once

#include "control/fetch.h"
#include "guard/guard.h"

/* With NULL for `path`, or if it fails, the store is in memory. */
int archive_open(const char *path);

/* From now on, each job is also a file in that directory. */
void archive_keep_at_home(const Guard *guard, const char *directory);

/* Writes the rest, and waits for that. */
void archive_close(Guard *guard);

Store *archive_store(void);
bool archive_is_on_disk(void);

/* Why nothing is being saved, or empty. */
const char *archive_trouble(void);

/* Whether the last write failed. */
bool archive_is_failing(void);

/* For each job that has changed. */
void archive_take_change(Job *job);

/* For a finished job that has just been read from the store. */
void archive_take_stored(Job *job);

/* Call it when a job's settings change. A daemon that comes after a crash then does not act on the stored record, even
 * if the store has failed meanwhile. */
int archive_keep_unsaved(Job *job);

/* The same, for a running job that is about to be forgotten. */
void archive_keep_forgotten(const Job *job);

void archive_delete(const char *id);
bool archive_is_deleted(const char *id);

/* Before a job is destroyed. */
void archive_release(Job *job);

/* Starts writing whatever has changed, unless a write is in flight. */
void archive_save(Guard *guard);

/* When to call that again if nothing happens. It may be infinite. */
double archive_due_s(void);

/* Has the next write apply the configuration's bounds on the history. */
void archive_trim_soon(void);

/* A finished job that can leave memory now, or NULL. */
Job *archive_next_to_unload(const Registry *registry);

/* Leaves out the jobs that are yet to be deleted, unless `left_out` says otherwise. */
Fetch *archive_fetch(const Query *query, const char *left_out);

/* Changes whenever the stored finished jobs may have. */
uint64_t archive_history_version(void);

/* For an answer that must not be given before what it says is stored. 0 if nothing need be waited for. */
uint64_t archive_ticket(void);

/* Also true once the store has failed or stalled: protection does not wait for a disk. */
bool archive_has_settled(uint64_t ticket, double now_s);
#define ARCHIVE_PATIENCE_S 2.0

/* Takes up, at the start, the jobs that an earlier daemon was guarding. */
#pragma once

#include "guard/guard.h"

/* Opens the store at `path`, which is NULL if nothing is kept. */
void restore_all(Guard *guard, const char *path, const char *socket);

/* One of them, from its stored document. */
void restore_job(const char *id, const char *text, void *guard);

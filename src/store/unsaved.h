/* Copies of the records that the store does not have yet, for the daemon that comes after a crash. They lie in the
 * runtime directory, which is usually in memory and so has room when the store's disk has none. Where even that is
 * full, the empty file still tells that the stored record is out of date. */
#pragma once

#include "base/json.h"

/* In the place of a job's id: the store could not be opened, so any of its records may be out of date. */
#define UNSAVED_ALL "all"

/* Until this is called, nothing is kept. `directory` is NULL for that of the socket. */
void unsaved_init(const char *directory, const char *socket);

/* Fails only if not even an empty file can be made. */
int unsaved_write(const char *id, const char *document);

/* Whether there is a file. `*ret` is NULL if it is not whole. */
bool unsaved_read(const char *id, json_t **ret);

void unsaved_remove(const char *id);

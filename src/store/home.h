/* A private daemon's store is in /tmp, and goes with a reboot or an allocation. So each job is also kept as a file in
 * the user's home, and files that the store lacks are read back. A thread of its own does that, since a home may hang.
 */
#pragma once

#include "store/store.h"

/* Until this is called, the others do nothing. */
void home_start(Store *store, const char *directory, Retention retention);

/* Returns false if the thread is stuck, and so may yet use the store. */
bool home_finish(void);

/* For a background thread, after it has written these. It waits a moment for the files of finished jobs, since the
 * daemon may be killed as soon as `run` has exited. */
void home_take_changes(const Change *changes, size_t count, Retention retention);

/* For a background thread, before a query. It waits a few seconds at most, and fails if that was not enough. */
int home_read_back(Error *error);

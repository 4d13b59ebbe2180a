/* Starts and stops the recording of a process, and carries it into forked children. */
#pragma once

#include <stdbool.h>

/* Does nothing if it runs already. `earlier_bytes` is what a process that is being attached to holds, and otherwise 0.
 */
bool recording_start(double earlier_bytes);

/* At exit: the table stays as it is, and the daemon is told. */
void recording_finish(bool has_thread);

/* The hooks stay, but make no system call from now on, here or in a child. */
void recording_halt(void);

/* Takes the hooks out, and gives the table's memory back. */
void recording_stop(void);

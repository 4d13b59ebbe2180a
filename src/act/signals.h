/* Signals that cannot reach the wrong process. */
#pragma once

#include "sample/tree.h"

/* Signals the process behind a /proc directory, with the caller's own rights. */
int signal_directory(int directory, int signal);

/* Signals a process, if `owner` could do so now. -EPERM if not. */
int signal_process(Process *process, uid_t owner, int signal);

/* The members that handle `signal` and have no ancestor in the job that does. Forked workers inherit a handler, and
 * must not each write a checkpoint. In a distributed job each rank counts by itself, and the launcher not at all. Sends
 * the signal if `send` is set, and returns how many there are. */
size_t signal_handlers(Tree *tree, uid_t owner, int signal, bool send);

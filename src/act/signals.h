/* Signals that cannot reach the wrong process. */
#pragma once

#include "proc/tree.h"

/* Signals the process behind a /proc directory, with the caller's own rights. */
int signal_directory(int directory, int signal);

/* Signals a process, if `owner` could do so now. -EPERM if not. */
int signal_process(Process *process, uid_t owner, int signal);

/* Whether any member that signal_handlers would choose is known to handle it. */
bool signal_is_handled(Tree *tree, int signal);

/* Signals the members that handle `signal` and have no ancestor in the job that does. Forked workers inherit a handler,
 * and must not each write a checkpoint. In a distributed job each rank counts by itself, and the launcher not at all.
 * Where handlers cannot be seen, a job that is being ended anyway gets the signal on trust. */
void signal_handlers(Tree *tree, uid_t owner, int signal, bool is_ending);

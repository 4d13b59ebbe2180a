/* Notices when the kernel's OOM killer has taken a job's process. */
#pragma once

#include "guard/job.h"

/* Kills before this are not the job's. */
void kernel_kills_start(Job *job);
void kernel_kills_finish(Job *job);

/* After each reading. Returns whether its cgroup has lost a process since the last. */
bool kernel_kills_check(Job *job, bool is_alive);

/* For a job, live or not, that `run` says was killed with SIGKILL, and not by us. */
void kernel_kills_explain_exit(Job *job);

/* The same for one of its workers. Returns whether it was the kernel. */
bool kernel_kills_explain_worker(Job *job, const char *worker);

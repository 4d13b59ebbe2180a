/* What part of one process's counters is its own. The counters count a shared page in every process that maps it.
 *
 * All of it errs on the low side, and stays true while the process runs on: what it gains is new and its own, and what
 * it gives up is taken to have been its own. */
#pragma once

#include "proc/process.h"

/* All zero for a process that shares nothing. */
typedef struct Share {
    /* Of its anonymous and swapped memory. */
    double not_held;     /* freed with MADV_FREE; under gVisor, mapped files */
    double overcount;    /* the other processes' part of its shared pages */
    double maybe_shared; /* all pages that another process may have too */

    /* Of its shared memory. */
    double shmem_claim;     /* its part of the job's, apart from the job's files */
    double shmem_overcount; /* the other processes' part */
    double shmem_repeated;  /* pages that it may map twice itself */

    double faults_at_scan, anonymous_at_scan, shmem_at_scan;
    bool needs_scan;     /* it may have another member's pages, which that member still takes for private */
    bool borrows_memory; /* between vfork and exec, its counters are its parent's */
} Share;

/* `parent` is NULL if that is no member. */
Share share_of_newcomer(const Process *process, const Process *parent, bool is_first);

/* Takes in a new reading of the counters. */
void share_follow(Share *share, const ProcessStatus *before, const ProcessStatus *now);

/* Whether a forked child shows the very address space of its parent. */
bool share_is_borrowed(const ProcessStatus *child, const ProcessStatus *parent);

/* The anonymous and swapped pages that it holds, whoever else does. */
double share_anonymous(const Share *share, const ProcessStatus *status);

/* Its proportional part of those, and those that no other process has. */
double share_proportional(const Share *share, const ProcessStatus *status);
double share_private(const Share *share, const ProcessStatus *status);

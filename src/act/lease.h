/* A stop or a freeze outlives whoever set it. So before the daemon holds a job, it hands the means of thawing it to a
 * small separate process, the thawer, which uses them when the lease runs out or the daemon is gone. */
#pragma once

#include "base/macros.h"

#define LEASE_S 2.0
#define LEASE_MAX_FDS 200

typedef enum LeaseVerb {
    LEASE_PROCESSES, /* with /proc directories; with none, it only renews */
    LEASE_CGROUP,    /* with a cgroup's directory */
    LEASE_END,       /* the daemon has thawed the job itself, or paused it for good */
} LeaseVerb;

typedef struct LeaseMessage {
    uint64_t job;
    uint64_t verb;
} LeaseMessage;

/* Starts the thawer unless it runs. lease_send does so too, but a machine out of memory is a bad time for it. */
int lease_start(void);

/* Never waits. If it fails, the job must not be held. */
int lease_send(uint64_t job, LeaseVerb verb, const int *fds, size_t count);

/* The thawer's main function. Its socket is standard input. */
int thawer_main(void);

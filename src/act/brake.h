/* Holding, releasing and ending the processes of one job: by its cgroup where it has one, else by signals. */
#pragma once

#include "proc/tree.h"

typedef struct Brake {
    Tree *tree;
    uid_t owner;
    uint64_t key; /* names its lease */
    int cgroup;   /* a directory that holds this job alone and is the owner's, or -1 */
    bool held, leased;
} Brake;

/* Why stopping this job for a moment could harm it, or NULL if that is safe. */
const char *brake_objection(const Brake *brake);

/* Holds the job under a lease, which must be renewed by calling again. False if nothing could be held. */
bool brake_hold(Brake *brake);

/* Holds it until further notice, even if the daemon dies. Calling again catches what has come loose. */
void brake_pause(Brake *brake);

void brake_release(Brake *brake);

/* Whether its cgroup is, whoever froze it. */
bool brake_is_frozen(const Brake *brake);

/* Sends `signal` to every process, and lets them run so that they can act on it. Signal 0 only lets them run. SIGTERM
 * spares some for now: see terminate.h. */
void brake_end(Brake *brake, int signal);

/* Keeps up with one job for its owner, and does what the daemon must not: runs the checkpoint command. */
#pragma once

#include <sys/types.h>

#include "cli/client.h"
#include "notify/outbox.h"

typedef struct Follower {
    Path socket;
    json_t *job; /* as last seen */
    bool prints; /* the job's events, on standard error */
    const char *checkpoint_command;
    /* To register the job again with a daemon that was restarted and does not know it. May be NULL. */
    json_t *registration;

    bool gone; /* the daemon no longer knows the job */
    bool lost; /* the daemon does not answer */
    double lost_s, retry_s;
    double printed_events, checkpoints;
    pid_t checkpoint_pid;
    Transfer transfer;
    Outbox outbox;
    json_t *told; /* of the job's alerts */
    json_t *sent_lines;
} Follower;

/* Finds the daemon, and makes a call that answers with the job to follow. */
int follower_start(Follower *follower, const char *method, const char *path, Error *error);
void follower_finish(Follower *follower);

/* Takes over a newer view of the job, and acts on what is new in it. */
void follower_update(Follower *follower, json_t *job);

/* Waits until the job changes, one of `fds` is readable, or the time has passed. */
void follower_wait(Follower *follower, const int *fds, size_t fd_count, double seconds);

/* Posts to a path under the job's, and takes in the answer. Takes over `body`. */
int follower_post(Follower *follower, const char *suffix, json_t *body);

/* Kills the checkpoint command if it still runs. */
void follower_end_checkpoint(Follower *follower);

bool follower_state_is(const Follower *follower, const char *state);

/* Nothing more will happen to the job, or we will not hear of it. */
bool follower_is_done(const Follower *follower);

/* Sets the kernel's limit on the job's scope to what its options call for. */
int follow_hard_limit(const json_t *job, Error *error);

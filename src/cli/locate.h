/* Which daemon a command talks to: the one that LEAKBRAKE_SOCKET names, else the system's, else the user's own. */
#pragma once

#include "base/paths.h"

typedef enum Start {
    START_NEVER,
    START_FOR_HISTORY, /* only if an earlier private daemon left jobs behind */
    START_ALWAYS,
} Start;

/* -ENOENT if there is no daemon and none was to be started. */
int locate_daemon(Start start, Path *ret_socket, Error *error);

/* Starts one for this command alone, as a dry run with no store. It ends when we do. */
int locate_own_daemon(Path *ret_socket, Error *error);

/* Starts the private daemon if that is whose socket this is. For a client that has lost it. */
int locate_revive(const Path *socket, Error *error);

/* Forks a process that belongs to no terminal, shell or pipe of ours. Returns 0 in it, and 1 in the caller. */
int detach(int keep_fd);

/* Starts a command under a keeper: a small process that adopts its orphans and reports how it stops and exits.
 *
 * The command stays in our process group, so the terminal and the shell treat it as they would without us. */
#pragma once

#include <signal.h>

#include "base/error.h"
#include "base/json.h"
#include "base/paths.h"

/* What `run` inherited and has changed for itself. The command gets it back. */
typedef struct Inheritance {
    sigset_t mask;
    struct sigaction child_action;
    unsigned closed_fds; /* bit n: descriptor n was closed */
} Inheritance;

typedef struct Launch {
    pid_t keeper, command;
    int directory; /* the command's, in /proc */
    int reports;   /* wait statuses from the keeper; it ends when the keeper has no child left */
    int start_socket;
} Launch;

/* Forks the keeper and the command's process, which waits before its exec. */
int launch_prepare(char **command, const Inheritance *inheritance, Launch *ret, Error *error);

/* Lets the command exec, adding `variables` (KEY=VALUE or empty, ending with NULL) to the environment. Returns the
 * errno of exec. */
int launch_release(Launch *launch, const char *const *variables);

/* Tells the keeper which job this is, so that it can report the command's status itself if we are killed. */
void launch_name_job(const Launch *launch, const Path *socket, const char *job_id);

void launch_signal(const Launch *launch, int signal);
void launch_finish(Launch *launch);

/* A status from waitpid, as the API takes it. */
json_t *launch_describe_exit(int status);

/* For a forked helper: takes its own name in `ps`, and lets go of every descriptor but `keep_fd`. */
void launch_become_helper(const char *name, int keep_fd);

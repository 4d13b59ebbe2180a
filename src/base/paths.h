/* Where the daemons are found. */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"

#define SYSTEM_RUN_DIRECTORY "/run/leakbrake"
#define SYSTEM_STATE_DIRECTORY "/var/lib/leakbrake"
#define SOCKET_NAME "leakbrake.sock"
#define DATABASE_NAME "jobs.db"
#define LOG_NAME "daemon.log"
/* After the path of the API's socket, these give the ones for step datagrams and for probes. */
#define PROBE_SOCKET_SUFFIX ".probe"
#define STEP_SOCKET_SUFFIX ".steps"
/* A datagram for the steps' socket that brings a probe's connection along. */
#define PROBE_HANDOVER "1 probe"

typedef struct Path {
    char text[PATH_MAX];
} Path;

Path path_format(const char *format, ...) PRINTF_LIKE(1);

/* The directory that this program is in. */
Path path_of_programs(void);

/* The directory of this user's private daemon, checked to be theirs alone. -ENOENT if it is absent and not created. */
int path_private_directory(bool create, Path *ret, Error *error);

/* Where a user's jobs are kept across reboots. Empty if there is no home. */
Path path_of_home_history(void);

int path_to_address(const char *path, struct sockaddr_un *ret, Error *error);

/* Whether something accepts connections there. */
bool path_is_listening(const char *path);

/* Its PID: 0 if it is outside our PID namespace, and -1 if there is none. */
pid_t path_listener(const char *path);

/* The number of our PID namespace, or 0 for the machine's first. */
unsigned long path_pid_namespace(void);

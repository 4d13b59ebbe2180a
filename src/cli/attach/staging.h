/* A directory with the recorder, the probe and a socket, inside a target's own view of the file system. It belongs to
 * the target's user, and we have only that user's rights in it. */
#pragma once

#include "base/attach_files.h"
#include "base/paths.h"
#include "proc/process.h"

typedef struct Staging Staging;

/* The error continues "process N". */
int staging_create(const Process *process, Staging **ret, Error *error);
void staging_destroy(Staging *staging);

/* Whether that process has the same user and the same view. */
bool staging_serves(const Staging *staging, const Process *process);

int staging_listener(const Staging *staging);

/* Removes the socket, at which every probe switches itself off. */
void staging_withdraw(Staging *staging);

/* Paths as the target sees them. */
const char *staging_directory(const Staging *staging);
Path staging_error_path(const Staging *staging, pid_t pid);
Path staging_script_path(const Staging *staging, pid_t pid);

/* The script for PEP 768. */
bool staging_write_script(const Staging *staging, pid_t pid);

/* Takes what that process has left at its error path. */
bool staging_take_error(const Staging *staging, pid_t pid, Error *ret);

/* The termination message of a container under Kubernetes, which `kubectl describe pod` shows. */
#pragma once

#include "base/json.h"
#include "base/paths.h"

/* For the job's environment, so that its recorder adds to the message. Empty outside a pod. */
Path termination_variable(const json_t *job);

/* Does nothing outside a pod. It is kept current while the job runs, since the kernel may kill us with it. */
void termination_write(const json_t *job);

/* For a command that could not be started. */
void termination_clear(void);

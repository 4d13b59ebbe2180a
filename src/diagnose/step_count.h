/* How the step numbers that a job's processes report become one count that never goes back. */
#pragma once

#include <sys/socket.h>

#include "base/macros.h"

/* Release it with free(). */
typedef struct StepCount StepCount;
StepCount *step_count_create(void);

/* Each returns the new count, from `steps` so far. `number` is NAN for the next one. A job that reports its own steps
 * knows best, so from then on its probes' numbers are ignored. */
double step_count_from_job(StepCount *count, double steps, pid_t sender, double number);
double step_count_from_probe(StepCount *count, double steps, pid_t sender, double number);

/* Reads one datagram: "1 step" or "1 step N", where the 1 is the version. Returns 1 for a step, 0 for anything else,
 * and a negative errno if there is none. */
int step_receive(int fd, struct ucred *ret_sender, double *ret_number);

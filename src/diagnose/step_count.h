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

enum { DATAGRAM_OTHER, DATAGRAM_STEP, DATAGRAM_PROBE };

/* Reads one datagram: "1 step", "1 step N" or "1 probe", where the 1 is the version. Returns which it is, or a negative
 * errno if there is none. `ret_passed` may be NULL, and gets a descriptor if one came along. */
int step_receive(int fd, struct ucred *ret_sender, double *ret_number, int *ret_passed);

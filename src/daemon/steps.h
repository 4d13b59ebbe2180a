/* Training steps, as jobs report them. */
#pragma once

#include "daemon/guard.h"

/* Sets the step of a live job and of the jobs around it, or adds one if `step` is NAN. */
void steps_count(Job *job, double step);

/* Takes over a datagram socket on which a job's processes send "1 step" or "1 step N". The 1 is the version. */
int steps_listen(Guard *guard, int fd);

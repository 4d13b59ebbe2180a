/* Training steps, as jobs report them. */
#pragma once

#include "guard/guard.h"

/* Counts on to that step in a live job, or by one if `step` is NAN, and by one in the jobs around it. */
void steps_count(Job *job, pid_t sender, double step);

/* A job that reports its own steps knows best, and is left alone. */
void steps_from_probe(Job *job, pid_t sender, double step);

/* Takes over a datagram socket on which a job's processes send "1 step" or "1 step N". The 1 is the version. */
int steps_listen(Guard *guard, int fd);

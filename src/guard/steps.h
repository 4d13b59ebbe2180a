/* Training steps, as jobs report them. */
#pragma once

#include "guard/guard.h"

/* Takes over a descriptor that came with a datagram from that user, as a probe's connection. */
typedef void Handover(Guard *guard, int fd, uid_t sender);

void steps_start(Job *job);
void steps_finish(Job *job);

/* Counts on to that step in a live job, or by one if `step` is NAN, and by one in the jobs around it. */
void steps_count(Job *job, pid_t sender, double step);

void steps_from_probe(Job *job, pid_t sender, double step);

/* Takes over a datagram socket on which a job's processes send their steps. */
int steps_listen(Guard *guard, int fd, Handover *handover);

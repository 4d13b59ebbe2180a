/* Gives each probe that connects to its job, and passes on what it says. */
#pragma once

#include "guard/guard.h"

/* Takes over a listening socket. Only a process of a live job may stay connected. */
int probes_listen(Guard *guard, int fd);

/* Takes over a connection that lb-attach has accepted for us. Only root or the job's owner may pass one. */
void probes_take_over(Guard *guard, int fd, uid_t sender);

/* A probe belongs to the innermost job. The outer job's link is closed, and the probe connects again. */
void probes_take_from_parent(Job *job);

void probes_finish(Job *job);

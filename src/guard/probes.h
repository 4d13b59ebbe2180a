/* Gives each probe that connects to its job, and passes on what it says. */
#pragma once

#include "guard/guard.h"

/* Takes over a listening socket. Only a process of a live job may stay connected. */
int probes_listen(Guard *guard, int fd);

/* A probe belongs to the innermost job. The outer job's link is closed, and the probe connects again. */
void probes_take_from_parent(Job *job);

void probes_finish(Job *job);

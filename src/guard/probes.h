/* Connections from the probes inside jobs' Python processes. docs/causes.md has the messages. */
#pragma once

#include "guard/guard.h"

/* Takes over a listening socket. Only a process of a live job may stay connected. */
int probes_listen(Guard *guard, int fd);

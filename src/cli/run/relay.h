/* Passes the signals that `run` gets on to the command, unless the command got them too.
 *
 * A signal does not say whether it was sent to one process or to its whole group. So a third member of the group, the
 * lb-sigcheck, does nothing but receive signals: if it has one as well, so has the command. */
#pragma once

#include "cli/run/launch.h"

typedef struct Relay {
    Inheritance inheritance;
    int signals;  /* readable when one has come */
    int sigcheck; /* -1 if it could not be started */
    pid_t sigcheck_pid;
} Relay;

/* Blocks the signals, and must come before any other descriptor is opened. */
int relay_init(Relay *relay, Error *error);
void relay_finish(Relay *relay);

/* Takes the next signal, passes it on if `launch` is given, and returns it. 0 if there is none.
 * SIGCONT is not passed on to a command that is `paused`. */
int relay_next(Relay *relay, const Launch *launch, bool paused);

/* Lets the signal have its default effect on `run` itself, without a core file. Returns if that is a stop. */
void relay_suffer(int signal);

/* Runs the guard's rounds on the event loop, and after each event publishes and saves what has changed. */
#pragma once

#include "guard/guard.h"

/* For a guard whose loop and settings are filled in. */
int loop_start(Guard *guard);

/* Lets go of every throttle, and waits for what is still to be delivered and saved. */
void loop_finish(Guard *guard);

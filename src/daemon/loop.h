/* Runs the guard's rounds on the event loop, and after each event passes on what has changed. */
#pragma once

#include "control/access.h"

/* For an API whose guard has its loop and configuration. With an `idle_exit_s` of 0, it stays for ever. */
int loop_start(Api *api, double idle_exit_s);

/* Lets go of every throttle, and waits for what is still to be delivered and saved. */
void loop_finish(Guard *guard);

/* Passes on what has changed in the jobs: to the log and the streams, the store, and the callers who wait. */
#pragma once

#include "guard/guard.h"

/* Call it after every event. Returns when to call it again if nothing happens, which may be infinite. */
double changes_pass_on(Guard *guard);

/* At a stop: waits for what is still to be delivered and saved, and frees all jobs. */
void changes_finish(Guard *guard);

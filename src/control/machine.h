/* The machine as the API shows it: its memory, its GPUs, and what the daemon can do on it. */
#pragma once

#include "control/access.h"

json_t *machine_view(Guard *guard, const Caller *caller);

/* All that the dashboard's first page shows, cheap enough to send every second. */
#pragma once

#include "control/access.h"

json_t *overview_make(Guard *guard, const Caller *caller);

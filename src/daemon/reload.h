/* Puts a configuration into effect: at the start, and on SIGHUP. */
#pragma once

#include "daemon/settings.h"
#include "guard/guard.h"

/* Takes over `config`. */
void reload_apply(Guard *guard, const Settings *settings, Config *config);

/* A configuration that cannot be read leaves the running one as it is. `settings` must outlast the loop. */
int reload_on_hangup(Guard *guard, const Settings *settings);

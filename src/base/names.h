/* What `ps` calls our processes. The helpers' names differ from the programs', so that `pkill leakbrake` spares them.
 */
#pragma once

#define NAME_CLIENT "leakbrake"
#define NAME_DAEMON "leakbraked"
#define NAME_KEEPER "lb-keeper"
#define NAME_WITNESS "lb-witness"
#define NAME_THAWER "lb-thawer"

/* The systemd scopes that `run` creates. */
#define NAME_SCOPE_PREFIX "leakbrake-"

/* What `ps` calls our processes. The helpers' names differ from the programs', so that `pkill leakbrake` spares them.
 */
#pragma once

#define NAME_CLIENT "leakbrake"
#define NAME_DAEMON "leakbraked"
#define NAME_KEEPER "lb-keeper"
#define NAME_SIGCHECK "lb-sigcheck"
#define NAME_THAWER "lb-thawer"
#define NAME_FOLLOWER "lb-follower"
#define NAME_ATTACHER "lb-attach"
#define NAME_SYMBOLS "lb-symbols"
#define NAME_DELIVER "lb-deliver"
#define NAME_GPU_HELPER "lb-gpu"
#define NAME_HTTP "lb-http"
#define NAME_READER "lb-reader"

/* The systemd scopes that `run` creates. */
#define NAME_SCOPE_PREFIX "leakbrake-"

/* What a GPU is called in options, columns and JSON. */
typedef struct DeviceName {
    char text[16];
} DeviceName;

#define DEVICE_NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/:"

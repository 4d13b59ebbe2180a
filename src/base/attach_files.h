/* What `--attach` puts in a directory that the target can see. */
#pragma once

#define ATTACH_LIBRARY "recorder.so"
#define ATTACH_SONAME "leakbrake-recorder.so"
#define ATTACH_ENTRY "leakbrake_attach"
#define ATTACH_SOCKET "socket"

/* The probe's modules: a name and its source, each ended by a NUL, and so on. The first is the one that loads the rest.
 */
#define ATTACH_BUNDLE "probe"
#define ATTACH_FIRST_MODULE "bundle"
#define ATTACH_MAX_BUNDLE (1 << 20)

#define ATTACH_MAX_PATH 96

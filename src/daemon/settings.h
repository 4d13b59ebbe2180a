/* The daemon's command line. */
#pragma once

#include "base/paths.h"
#include "base/units.h"

typedef struct Settings {
    Path socket;
    Path state_directory; /* empty if nothing is kept */
    const char *listen;   /* NULL for no TCP */
    bool listen_required; /* it was asked for, so failing to is an error */
    bool private, dry_run;
    double idle_exit_s;
    Size reserve;
} Settings;

/* Returns 1 if the daemon should run, and 0 after --help or --version. */
int settings_parse(int argc, char **argv, Settings *ret, Error *error);

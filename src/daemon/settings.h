/* The daemon's command line, and what it comes to together with the configuration. */
#pragma once

#include "config/configuration.h"

#define DEFAULT_LISTEN "127.0.0.1:9740"

typedef struct Settings {
    Path config; /* empty for none */
    bool config_required, checks_config;
    Path socket;
    Path private_directory; /* empty unless the socket is there */
    Path state_directory;   /* empty if nothing is kept */
    Path listen;            /* "none", or empty until a dashboard is asked for */
    bool listen_required;   /* it was asked for, so failing to is an error */
    bool private, dry_run;
    double idle_exit_s;
    Size reserve;
} Settings;

/* Returns 1 if the daemon should go on, and 0 after --help or --version. */
int settings_parse(int argc, char **argv, Settings *ret, Error *error);

/* Fills in what the command line left open: from the configuration, or else with the defaults. */
int settings_complete(Settings *settings, const Config *config, Error *error);

/* What the administrator, or a user, has configured. docs/operations.md lists the keys. */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "base/paths.h"
#include "base/units.h"

typedef struct Config {
    Path socket, state_dir, listen; /* empty for the default */
    Path listen_place;
    bool listen_beyond_loopback, public_summary, dry_run;
    bool public_metrics; /* by LEAKBRAKE_METRICS */
    json_t *allowed_hosts;
    Size reserve;

    int64_t keep_jobs;
    double keep_time_s;
    int64_t jobs_per_user, processes_per_user, connections_per_user, requests_per_s;

    /* Keys and values as typed: for everybody, by gid, and by uid. */
    json_t *defaults, *groups, *users;
    json_t *rules;     /* by name; each has its keys, with "user" as a list of uids in which -1 is any ordinary user */
    json_t *receivers; /* each has a kind and a target */

    Error unknown_account; /* an account that is not known just now; it need not keep a daemon from starting */
    Error reload_error;    /* why the last attempt to replace this configuration was refused, or empty */
} Config;

/* It may wait for a directory service. A file that need not exist and does not gives the defaults, as does "". */
int config_load(const char *path, bool must_exist, Config **ret, Error *error);
void config_destroy(Config **config);

Path config_path_of_system(void);
Path config_path_of_user(void);

/* The keys that hold for this user: [defaults], then each of their groups, then their own section. */
json_t *config_terms(const Config *config, uid_t uid, const json_t *gids);

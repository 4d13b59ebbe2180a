/* The entries of a configuration file and its drop-ins, however they were typed. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* `[User "Ann"]` with `On-Leak = 'pause'` is section "user", name "Ann", key "on_leak" and value "pause". */
typedef struct Entry {
    const char *place; /* FILE:LINE */
    const char *section, *name, *key, *value;
} Entry;

typedef int (*EntryTaker)(const Entry *entry, void *context, Error *error);

/* Reads `path`, and then each .conf file in the conf.d beside it, by name. An error names its place. */
int entries_read(const char *path, bool must_exist, EntryTaker take, void *context, Error *error);

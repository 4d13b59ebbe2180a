/* The dashboard's files, which scripts/embed-assets builds into the programs. */
#pragma once

#include <stddef.h>

typedef struct Asset {
    const char *name, *type;
    const char *text; /* ended by a NUL */
    size_t size;
} Asset;

/* The last has no name. */
extern const Asset assets[];

/* The kernel's page-by-page account of one process. Reading it takes 12 to 21 ms for each GiB, and may block. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* In bytes. */
typedef struct Smaps {
    double anonymous, anonymous_pss, anonymous_private; /* with swapped pages, and without lazily freed ones */
    double lazily_freed;
    double shmem_pss;
} Smaps;

/* One mapping of shared memory. */
typedef struct Mapping {
    dev_t device;
    ino_t inode;
    size_t reader;     /* whose it is; for the caller to fill in */
    double start, end; /* within the file */
    double rss, pss;
} Mapping;

typedef struct Mappings {
    Mapping *all; /* release it with free() */
    size_t count;
} Mappings;

/* Of the process with this /proc directory. Appends to `mappings` unless that is NULL, which is quicker. */
int smaps_read(int directory, Mappings *mappings, Smaps *ret);

/* Cuts up a line of maps: "START-END MODE OFFSET MAJOR:MINOR INODE PATH". False unless it is of shared memory. */
bool smaps_parse_shmem(char *line, Mapping *ret);

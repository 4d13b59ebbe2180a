/* What is held now, by line, from the tables of a job's processes. Pure, and it trusts nothing in them. */
#pragma once

#include "diagnose/table_values.h"

#define HELD_MAX_LINES 3
#define HELD_AGES 6
#define HELD_MAX_SITES 24      /* in an answer */
#define HELD_GATHERED_SITES 96 /* while tables are being added */

/* What the kernel says of the process whose table it is. */
typedef struct HeldQuestion {
    double anonymous_bytes, freed_heap_bytes;
    double shared_bytes; /* of the whole job */
    double from_s, to_s; /* of CLOCK_MONOTONIC: the time that each site's `by_age` covers */
} HeldQuestion;

/* All that is made on one of the user's lines. The other lines and the library are those of its largest part. */
typedef struct HeldSite {
    double bytes, largest_part;
    double by_age[HELD_AGES]; /* what is left of each equal part of that time, the oldest first */
    double risen;             /* by how much its highest level has since the middle of it, or before */
    uint32_t processes, last_table;
    uint32_t is_shared, is_of_package;
    char library[64];
    Native native;
    SourceLine lines[HELD_MAX_LINES];
} HeldSite;

typedef struct Shortage {
    double at_s; /* of CLOCK_MONOTONIC; 0 if there has been none */
    double bytes, capacity;
    Native native;
    SourceLine lines[HELD_MAX_LINES];
} Shortage;

/* All zero before the first table, apart from `sites`. */
typedef struct Held {
    Shortage failed, overextended; /* the latest of any process; base/table_layout.h explains them */
    double freed_heap_bytes, shared_bytes;
    double earlier_bytes; /* of the rest, what its processes can have held since before an attach */
    uint32_t tables, count;
    HeldSite sites[HELD_GATHERED_SITES];
} Held;

void held_add_table(const Table *table, const HeldQuestion *question, Held *held);

/* Puts the largest sites first, and drops the rest. Returns how many of the struct's bytes are then in use. */
size_t held_finish(Held *held);

/* Joins the sites that have turned out to be the same, now that their stacks have names. */
void held_regroup(Held *held);

/* For one that comes from the reader: it ends every string, and bounds every number. */
void held_check(Held *held);

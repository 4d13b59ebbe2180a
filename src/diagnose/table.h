/* What has grown, from the tables of a job's processes. Pure, and it trusts nothing in them. */
#pragma once

#include "diagnose/table_values.h"

#define GROWTH_MAX_SITES 16

typedef struct TableQuestion {
    double since_s;      /* of CLOCK_MONOTONIC */
    bool includes_start; /* all since then must count; otherwise nothing from before may */
    double until_s;      /* newer blocks are left out, since they may be a noisy job's temporaries; 0 for none */
} TableQuestion;

/* All that is made on one of the user's lines. The rest describes its largest part. */
typedef struct Site {
    TableKind kind; /* KIND_MALLOC for all bytes */
    double grown, largest_part;
    SourceLine lines[TABLE_LINES], thread_start;
    char package[64], library[512];
    Native native;
} Site;

/* All zero before the first table. */
typedef struct TableGrowth {
    double from_s;           /* the time since which it is measured; 0 if no table has one */
    double grown_bytes;      /* of all sites, also those beyond the list */
    double freed_heap_bytes; /* how much more of malloc's heap is free */
    Site busiest;            /* the line with the largest blocks that come and go */
    uint32_t is_late;        /* some table began with an attach, so it has not seen the start of a rise */
    size_t count;
    Site sites[GROWTH_MAX_SITES];
} TableGrowth;

void table_add_growth(const Table *table, const TableQuestion *question, TableGrowth *growth);

/* For one that comes from the reader: it ends every string, and bounds every number. */
void table_growth_check(TableGrowth *growth);

/* Joins the sites that have turned out to be the same, now that their stacks have names. */
void table_regroup(TableGrowth *growth);

/* The site of that kind that has grown most, apart from `except`; or NULL. */
const Site *table_largest_site(const TableGrowth *growth, TableKind kind, const Site *except);

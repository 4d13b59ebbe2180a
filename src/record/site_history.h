/* A job's largest sites over its whole life, in a bounded number of rows. */
#pragma once

#include "record/breakdown.h"

typedef struct SiteHistory {
    List sites;   /* of BreakdownSite, each with the most that it has held */
    json_t *rows; /* each is [seconds, the footprint in KiB, and the same for each site] */
} SiteHistory;

extern const Schema site_history_schema;

/* `*history` may be NULL. `t` is the job's age. It also fills in what the breakdown's sites have grown by. */
void site_history_add(SiteHistory **history, Breakdown *breakdown, double t);

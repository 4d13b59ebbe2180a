/* What held a job's memory at one moment. Its sites and the remainder add up to the footprint. */
#pragma once

#include "record/cause.h"

typedef enum SiteKind { SITE_LIVE, SITE_SHARED_MEMORY, SITE_FREED_HEAP } SiteKind;
typedef enum Moment { AT_NOW, AT_PEAK, AT_END, MOMENTS } Moment;

typedef struct BreakdownSite {
    SiteKind kind;
    double bytes;
    double grown_bytes; /* over the breakdown's `grown_s` */
    List locations;     /* the line that allocates, and then its callers */
    char *library, *holder;
    double processes;
    char *function; /* these two are as in a cause */
    List native_frames;
} BreakdownSite;

/* A variable, with all that hangs below it. */
typedef struct Holder {
    char *name;
    double bytes;
} Holder;

typedef struct Breakdown {
    Moment at;
    double taken_unix_s, grown_s;
    double total_bytes, unattributed_bytes;
    double unrecorded_bytes;    /* the part of the remainder that is in processes without the recorder */
    double before_attach_bytes; /* and the part that was there before `--attach` began to record */
    List sites;                 /* of BreakdownSite, the largest first */
    List holders;               /* of Holder, if the job had just been searched */
} Breakdown;

extern const char *const moment_names[];
extern const Schema breakdown_schema, breakdown_site_schema, holder_schema;

/* With all of `total_bytes` unattributed. */
Breakdown *breakdown_create(Moment at, double total_bytes, double taken_unix_s);
void breakdown_destroy(Breakdown **breakdown);

/* Replaces `*field` by a copy, for that moment. */
void breakdown_set(Breakdown **field, const Breakdown *breakdown, Moment at);

/* In its place by size. Call breakdown_fit after the last. */
BreakdownSite *breakdown_add_site(Breakdown *breakdown, SiteKind kind, double bytes);

/* Makes it add up to that total. Sites shrink if they must, and never grow. */
void breakdown_fit(Breakdown *breakdown, double total_bytes);

/* Moves the smallest sites into the remainder until it takes little room in the store. */
void breakdown_bound(Breakdown *breakdown);

/* The largest site that has a line or a function, or NULL. `breakdown` may be NULL. */
const BreakdownSite *breakdown_largest_line(const Breakdown *breakdown);

bool breakdown_is_same_site(const BreakdownSite *a, const BreakdownSite *b);

/* What makes a job's memory grow, as its probe found it. */
#pragma once

#include "record/fields.h"

#define CAUSE_MAX_KIND 32

typedef struct Location {
    char *file;
    int line;
} Location;

/* The source text around a location. */
typedef struct Excerpt {
    int first_line;
    json_t *lines;
} Excerpt;

typedef struct Cause {
    char kind[CAUSE_MAX_KIND + 1];
    char *summary, *advice;
    List locations; /* of Location, the likeliest first */
    List sources;   /* of Excerpt, one for each location */
    double taken_unix_s;
} Cause;

extern const Schema cause_schema, location_schema, excerpt_schema;

/* Both take NULL. */
Cause *cause_copy(const Cause *cause);
void cause_destroy(Cause **cause);

/* Replaces `*field` by a copy of `cause`. */
void cause_set(Cause **field, const Cause *cause);

/* False if either is NULL. */
bool cause_has_same_locations(const Cause *a, const Cause *b);

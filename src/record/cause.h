/* What makes a job's memory grow, as the recorder measured it and the probe explained it. */
#pragma once

#include "record/fields.h"

#define CAUSE_MAX_KIND 32
#define CAUSE_MAX_LOCATIONS 3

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
    List locations;         /* of Location, the likeliest first */
    List sources;           /* of Excerpt, one for each location */
    double explained_share; /* of the growth */
    char *holder;           /* what keeps the memory, if that was found */
    char *library;          /* that allocates it */
    double taken_unix_s;
    bool is_past; /* the growth has stopped since */
} Cause;

extern const Schema cause_schema, location_schema, excerpt_schema;

/* Both take NULL. */
Cause *cause_copy(const Cause *cause);
void cause_destroy(Cause **cause);

/* Replaces `*field` by a copy of `cause`. */
void cause_set(Cause **field, const Cause *cause);

/* For a list of Location. It takes no more than CAUSE_MAX_LOCATIONS, and none twice. Returns whether it took this. */
bool locations_add(List *locations, const char *file, int line);
void locations_add_all(List *locations, const List *more);
bool locations_have(const List *locations, const Location *location);

/* With no source text. */
void cause_add_location(Cause *cause, const char *file, int line);

/* False if either is NULL. */
bool cause_has_same_locations(const Cause *a, const Cause *b);

/* For one that was only measured: it takes the source text, and the advice, that the probe gave for the same lines. */
void cause_inherit(Cause *cause, const Cause *earlier);

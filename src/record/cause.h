/* What makes a job's memory grow, as the recorder measured it and the probe explained it. */
#pragma once

#include "record/fields.h"

#define CAUSE_MAX_KIND 32
#define CAUSE_MAX_LOCATIONS 3
#define NATIVE_MAX_FRAMES 5

typedef struct Location {
    char *file;
    int line;
} Location;

/* A call in native code. */
typedef struct NativeFrame {
    char *function; /* or, in a stripped file, its name and an offset: "libz.so.1+0x1a2b" */
    char *library;
    char *file; /* NULL without debug information */
    int line;
} NativeFrame;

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
    char *function;         /* the native one that allocates it, if no Python line leads there */
    List native_frames;     /* of NativeFrame, the innermost first */
    double taken_unix_s;
    bool is_past; /* the growth has stopped since */
} Cause;

extern const Schema cause_schema, location_schema, excerpt_schema, native_frame_schema;

/* Both take NULL. */
Cause *cause_copy(const Cause *cause);
void cause_destroy(Cause **cause);

/* Replaces `*field` by a copy of `cause`. */
void cause_set(Cause **field, const Cause *cause);

/* For a list of Location. It takes no more than CAUSE_MAX_LOCATIONS, and none twice. Returns whether it took this. */
bool locations_add(List *locations, const char *file, int line);
void locations_add_all(List *locations, const List *more);
bool locations_have(const List *locations, const Location *location);

/* Replaces a list of NativeFrame by a copy of `frames`, which may be NULL. */
void native_frames_set(List *list, const List *frames);

/* For one that the probe has explained: it keeps the native frames that were measured for the same place. */
void cause_inherit_frames(Cause *cause, const Cause *measured);

/* With no source text. */
void cause_add_location(Cause *cause, const char *file, int line);

/* False if either is NULL. */
bool cause_has_same_locations(const Cause *a, const Cause *b);

/* For one that was only measured: it takes the source text, and the advice, that the probe gave for the same lines. */
void cause_inherit(Cause *cause, const Cause *earlier);

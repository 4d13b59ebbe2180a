/* One call to the API, apart from how it travelled. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"

#define REQUEST_MOST_SEGMENTS 6

typedef struct Caller {
    bool known; /* by the socket's peer credentials; false over TCP */
    uid_t uid;
    pid_t pid; /* 0 if it is outside our PID namespace */
} Caller;

typedef struct Request {
    Caller caller;
    const char *method;
    const char *segments[REQUEST_MOST_SEGMENTS]; /* of the path, decoded */
    size_t segment_count;
    const char *after; /* the query's value, or NULL */
    json_t *body;      /* an object */
    bool may_wait;
} Request;

typedef struct Reply {
    unsigned status; /* 0 for 200 */
    json_t *json;
    char *csv;
    /* Instead of an answer: ask again when the job with this key is past this revision. */
    uint64_t wait_key, wait_revision;
} Reply;

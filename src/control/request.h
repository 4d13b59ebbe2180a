/* One call to the API, apart from how it travelled. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"

#define REQUEST_MAX_SEGMENTS 6

typedef struct Caller {
    bool known; /* by the socket's peer credentials, or by a token */
    bool is_on_tcp;
    uid_t uid;
    pid_t pid;        /* 0 over TCP, and if it is outside our PID namespace */
    int socket;       /* its connection, unless that is over TCP */
    double expires_s; /* of its token; infinite without one */
} Caller;

typedef struct Request {
    Caller caller;
    char *head; /* holds the strings below */
    const char *method;
    const char *host, *origin, *authorization, *last_event_id; /* NULL without that header */
    const char *segments[REQUEST_MAX_SEGMENTS];                /* of the path, decoded */
    size_t segment_count;
    json_t *query, *body; /* objects */
    bool has_waited;
} Request;

/* It has one of `json`, `text` and `asset`, unless it is a stream or a wait. */
typedef struct Reply {
    unsigned status; /* 0 for 200 */
    json_t *json;
    char *text;
    const char *type; /* of the text */
    const struct Asset *asset;
    bool is_stream;
    /* Instead of an answer: ask again when the job with this key is past this revision. */
    uint64_t wait_key, wait_revision;
} Reply;

/* From a HTTP_HEAD, into a request that is all zero. Its body is empty. */
int request_parse_head(Request *request, const char *data, size_t size);

/* Both leave it all zero. */
void request_finish(Request *request);
void reply_finish(Reply *reply);

/* `code` is a negative errno. */
Reply reply_of_error(int code, const Error *error);

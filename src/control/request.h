/* One call to the API, apart from how it travelled. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"
#include "store/query.h"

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

    /* A handler may ask for something and be called again. These are what it has had so far. */
    char job_id[JOB_ID_SIZE]; /* of the job that the path or the body came to mean */
    bool has_waited, has_had_look;
    StoredJobs stored;
    json_t *command;
} Request;

/* What a handler needs before it can answer. */
typedef enum Need {
    NEED_NOTHING,
    NEED_CHANGE,  /* of the job with `job_key` */
    NEED_LOOK,    /* at that job, by the loop */
    NEED_STORED,  /* the answer to `query`, with `text`, if any, for what it leaves out */
    NEED_COMMAND, /* of the process whose /proc directory is `directory`, which the reply hands over */
} Need;

/* It has one of `json`, `text` and `asset`, unless it is a stream or a need. */
typedef struct Reply {
    unsigned status; /* 0 for 200 */
    json_t *json;
    char *text;
    const char *type; /* of the text */
    const struct Asset *asset;
    bool is_stream;

    Need need;
    uint64_t job_key, job_revision;
    Query query;
    int directory;
} Reply;

/* From a HTTP_HEAD, into a request that is all zero. Its body is empty. */
int request_parse_head(Request *request, const char *data, size_t size);

/* Both leave it all zero. */
void request_finish(Request *request);
void reply_finish(Reply *reply);

/* `code` is a negative errno. */
Reply reply_of_error(int code, const Error *error);

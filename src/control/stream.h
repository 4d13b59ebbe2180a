/* One client's server-sent events, apart from how they travel. */
#pragma once

#include "control/access.h"

typedef struct Stream {
    Caller caller;
    bool wants_overview;
    json_int_t last_id;
    double overview_due_s, sent_s;
    char *text; /* what has yet to be read */
    size_t size, offset;
} Stream;

/* `last_id` is the header Last-Event-ID, or NULL. */
Stream *stream_create(const Request *request, const char *last_id);
void stream_destroy(Stream *stream);

/* When there will next be something to read. */
double stream_due_s(const Stream *stream);

/* Returns 0 if there is nothing now, and -1 at the end. Nothing is queued for a client that does not read. */
ssize_t stream_read(Stream *stream, Guard *guard, char *buffer, size_t size);

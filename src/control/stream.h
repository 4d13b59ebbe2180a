/* One client's server-sent events, apart from how they travel. */
#pragma once

#include "control/access.h"

typedef struct Stream Stream;

Stream *stream_create(const Request *request);
void stream_destroy(Stream **stream);

/* When there will next be something to read. */
double stream_due_s(const Stream *stream);

/* Whether the next read needs the answer to a query first. */
bool stream_needs_history(Stream *stream, const Guard *guard, Query *ret);
void stream_take_history(Stream *stream, const StoredJobs *stored);

/* Returns the size of `*ret`, which is the caller's to free: 0 if there is nothing now, and -1 at the end. */
ssize_t stream_read(Stream *stream, Guard *guard, char **ret);

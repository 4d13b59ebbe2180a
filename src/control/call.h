/* What a route's handler works with, and how it asks for what it cannot wait for. */
#pragma once

#include "control/access.h"

typedef struct Call {
    Api *api;
    Guard *guard;
    Request *request;
    Job *job; /* the one that the path names */
    Reply *reply;
    Error *error;
} Call;

/* Whether the request has the answer to the query. If not, it is asked for, and the handler will be called again. */
bool call_has_stored(const Call *call, Query query);

/* The same for a fresh look at the job. Only the loop steps a job. */
bool call_has_had_look(const Call *call);

Query call_query(QueryKind kind, int64_t owner, const char *text);

/* Fails if the store could not answer. */
int call_check_stored(const Call *call);

/* By id or name. Leaves `call->job` NULL if the store must be asked first. With `takes_summary`, another user's job is
 * found too, where the caller may see its summary. */
int call_find_job(Call *call, const char *reference, bool takes_summary);

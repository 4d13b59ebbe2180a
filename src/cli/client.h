/* Calls to the daemon's API. */
#pragma once

#include <curl/curl.h>

#include "base/json.h"
#include "cli/locate.h"

#define CLIENT_TIMEOUT_S 10.0

/* One request in flight. */
typedef struct Transfer {
    CURLM *multi;
    CURL *easy;
    FILE *stream;
    char *text;
    size_t size;
} Transfer;

/* For a path or a query. */
Path client_escape(const char *text);

/* "/api/v1/jobs/JOB" and `suffix`, with the job's id or name escaped. */
Path client_job_path(const char *job, const char *suffix);

/* `body` may be NULL. The transfer must stay where it is until transfer_finish. */
void transfer_start(Transfer *transfer, const Path *socket, const char *method, const char *path, const json_t *body,
                    double timeout_s);
void transfer_finish(Transfer *transfer);

/* Waits for the answer, for one of `fds` or for the time to pass. Returns 1 when `text` holds a good answer, and 0 if
 * there is none yet. -ECONNRESET means that the daemon did not answer; other errors are its refusals. */
int transfer_wait(Transfer *transfer, const int *fds, size_t fd_count, double seconds, Error *error);

/* Makes a call and waits for it. `ret` may be NULL. */
int client_call(const Path *socket, const char *method, const char *path, const json_t *body, json_t **ret,
                Error *error);
int client_call_within(double timeout_s, const Path *socket, const char *method, const char *path, const json_t *body,
                       json_t **ret, Error *error);

/* Finds the daemon first, for commands that make one call. */
int client_ask(const char *method, const char *path, const json_t *body, json_t **ret, Error *error);

/* The items of a list, without those that ended before that time. With no daemon, there are none. */
int client_list(const char *path, double since_unix_s, json_t **ret_items, Error *error);

/* For a command that names no job: the only one that runs, or else the last to end. */
int client_find_obvious_job(Path *ret_id, Error *error);

/* Between libmicrohttpd's connections and our requests and replies. */
#pragma once

#include <microhttpd.h>

#include "base/error.h"
#include "control/request.h"

#define WIRE_MAX_PATH 1024

const char *wire_header(struct MHD_Connection *connection, const char *name);

/* Fills in the path, the query and the body. The segments point into `path`, and the two objects are the caller's. */
int wire_parse(struct MHD_Connection *connection, const char *url, char path[static WIRE_MAX_PATH], const char *body,
               size_t body_size, Request *request, Error *error);

/* `code` is a negative errno. */
Reply wire_refusal(int code, const Error *error);

/* Takes over what is in the reply. NULL on failure. */
struct MHD_Response *wire_response(Reply *reply);
void wire_add_headers(struct MHD_Response *response, const char *type);

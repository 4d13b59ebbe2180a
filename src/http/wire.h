/* Between libmicrohttpd's requests and responses, and the daemon's messages. */
#pragma once

#include <microhttpd.h>

#include "base/channel.h"

/* The most that the request's body can have; 0 if there is none. */
int64_t wire_body_size(struct MHD_Connection *connection);

bool wire_has_too_many_headers(struct MHD_Connection *connection, const char *url);

void wire_send_head(Channel *channel, uint64_t id, struct MHD_Connection *connection, const char *method,
                    const char *url);

/* `body` is NULL if it was too large. */
void wire_send_body(Channel *channel, uint64_t id, const char *body, size_t size);

/* Of a HTTP_REPLY or HTTP_ASSET. */
struct MHD_Response *wire_response(const Message *message);

/* Returns `response`. */
struct MHD_Response *wire_add_headers(struct MHD_Response *response, const char *type);

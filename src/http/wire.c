#include "http/wire.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/assets.h"
#include "base/http_messages.h"

static const char *find_header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

int64_t wire_body_size(struct MHD_Connection *connection) {
    unsigned long long size = strtoull(find_header(connection, "Content-Length") ?: "0", NULL, 10);
    return size > HTTP_MAX_BODY || find_header(connection, "Transfer-Encoding") ? HTTP_MAX_BODY : (int64_t)size;
}

static enum MHD_Result add_size(void *sum, UNUSED enum MHD_ValueKind kind, const char *key, const char *value) {
    *(size_t *)sum += strlen(key) + strlen(": ") + strlen(value ?: "") + strlen("\r\n");
    return MHD_YES;
}

/* The library has a figure of its own, but that is wrong in Debian 11's. */
bool wire_has_too_many_headers(struct MHD_Connection *connection, const char *url) {
    size_t size = strlen(url);
    MHD_get_connection_values(connection, MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND, add_size, &size);
    return size > HTTP_MAX_HEADERS;
}

static void put_part(FILE *out, HeadPart part, const char *text) {
    if (text)
        fprintf(out, "%c%s%c", part, text, '\0');
}

static enum MHD_Result put_argument(void *out, UNUSED enum MHD_ValueKind kind, const char *key, const char *value) {
    AUTO_FREE char *decoded = must(strdup(value ?: ""));
    MHD_http_unescape(decoded);
    put_part(out, HEAD_KEY, key);
    put_part(out, HEAD_VALUE, decoded);
    return MHD_YES;
}

void wire_send_head(Channel *channel, uint64_t id, struct MHD_Connection *connection, const char *method,
                    const char *url) {
    AUTO_FREE char *data = NULL, *path = must(strdup(url));
    size_t size;
    FILE *out = must(open_memstream(&data, &size));
    put_part(out, HEAD_METHOD, method);
    put_part(out, HEAD_HOST, find_header(connection, "Host"));
    put_part(out, HEAD_ORIGIN, find_header(connection, "Origin"));
    put_part(out, HEAD_AUTHORIZATION, find_header(connection, "Authorization"));
    put_part(out, HEAD_LAST_EVENT_ID, find_header(connection, "Last-Event-ID"));
    for (char *rest = NULL, *segment = strtok_r(path, "/", &rest); segment; segment = strtok_r(NULL, "/", &rest)) {
        MHD_http_unescape(segment);
        put_part(out, HEAD_SEGMENT, segment);
    }
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, put_argument, out);
    fclose(out);
    channel_send(channel, (Message){HTTP_HEAD, id, wire_body_size(connection), data, size});
}

/* The daemon's parser gets only what this one has written, and never a caller's own bytes. */
void wire_send_body(Channel *channel, uint64_t id, const char *body, size_t size) {
    json_error_t problem = {0};
    json_auto_t *parsed = !body ? NULL : size > 0 ? json_loadb(body, size, 0, &problem) : json_object();
    AUTO_FREE char *text = json_is_object(parsed) ? must(json_dumps(parsed, JSON_COMPACT)) : NULL;
    if (!body || (text && strlen(text) > HTTP_MAX_BODY))
        channel_send(channel, (Message){.type = HTTP_BAD_BODY, id, HTTP_BODY_TOO_LARGE});
    else if (text)
        channel_send(channel, (Message){HTTP_BODY, id, 0, text, strlen(text)});
    else
        channel_send(channel, (Message){HTTP_BAD_BODY, id, 0, problem.text, strlen(problem.text)});
}

struct MHD_Response *wire_add_headers(struct MHD_Response *response, const char *type) {
    static const char *const headers[][2] = {
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
         "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Cache-Control", "no-store"},
    };
    MHD_add_response_header(response, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    return response;
}

struct MHD_Response *wire_response(const Message *message) {
    if (message->type == HTTP_ASSET) {
        const Asset *asset = &assets[message->number];
        return wire_add_headers(
            must(MHD_create_response_from_buffer(asset->size, (char *)asset->text, MHD_RESPMEM_PERSISTENT)),
            asset->type);
    }
    size_t start = strlen(message->data) + 1;
    struct MHD_Response *response = must(
        MHD_create_response_from_buffer(message->size - start, (char *)message->data + start, MHD_RESPMEM_MUST_COPY));
    if (message->number == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    return wire_add_headers(response, message->data);
}

#include "control/wire.h"

#include <errno.h>
#include <string.h>

#include "base/assets.h"
#include "base/macros.h"

#define MAX_ARGUMENTS 16

const char *wire_header(struct MHD_Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result take_argument(void *query, UNUSED enum MHD_ValueKind kind, const char *key, const char *value) {
    AUTO_FREE char *decoded = must(strdup(value ?: ""));
    MHD_http_unescape(decoded);
    json_object_set_new(query, key, json_text(decoded));
    return json_object_size(query) < MAX_ARGUMENTS ? MHD_YES : MHD_NO;
}

int wire_parse(struct MHD_Connection *connection, const char *url, char path[static WIRE_MAX_PATH], const char *body,
               size_t body_size, Request *request, Error *error) {
    json_error_t problem;
    request->body = body_size ? json_loadb(body, body_size, 0, &problem) : json_object();
    if (!json_is_object(request->body))
        return error_set(error, -EINVAL, "the body is not a JSON object%s%s", request->body ? "" : ": ",
                         request->body ? "" : problem.text);
    request->query = json_object();
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, take_argument, request->query);

    char *rest = NULL;
    snprintf(path, WIRE_MAX_PATH, "%s", url);
    for (char *segment = strtok_r(path, "/", &rest); segment && request->segment_count < REQUEST_MAX_SEGMENTS;
         segment = strtok_r(NULL, "/", &rest)) {
        MHD_http_unescape(segment);
        request->segments[request->segment_count++] = segment;
    }
    return 0;
}

Reply wire_refusal(int code, const Error *error) {
    static const struct {
        int code;
        unsigned status;
    } statuses[] = {{EINVAL, 400}, {EKEYEXPIRED, 401}, {EPERM, 403}, {ENOENT, 404}, {EOPNOTSUPP, 405},
                    {EBUSY, 409},  {ENOTUNIQ, 409},    {EFBIG, 413}, {ESRCH, 422},  {EDQUOT, 429}};
    Reply reply = {.status = 500, .json = json_pack("{s:{s:o}}", "error", "message", json_text(error->text))};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        reply.status = statuses[i].code == -code ? statuses[i].status : reply.status;
    return reply;
}

void wire_add_headers(struct MHD_Response *response, const char *type) {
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
}

struct MHD_Response *wire_response(Reply *reply) {
    const Asset *asset = reply->asset;
    char *text = asset ? NULL : reply->text ?: must(json_dumps(reply->json, JSON_COMPACT | JSON_DIGITS));
    json_decref(reply->json);
    struct MHD_Response *response =
        asset ? MHD_create_response_from_buffer(asset->size, (char *)asset->text, MHD_RESPMEM_PERSISTENT)
              : MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
    if (!response) {
        free(text);
        return NULL;
    }
    wire_add_headers(response, asset ? asset->type : reply->text ? reply->type : "application/json");
    if (reply->status == 401)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    return response;
}

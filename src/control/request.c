#include "control/request.h"

#include <errno.h>
#include <string.h>

#include "base/http_messages.h"

#define MAX_ARGUMENTS 16
/* A query of nothing but separators has the most bytes of parts for each of its own. */
#define MAX_HEAD ((size_t)5 * HTTP_MAX_HEADERS)

int request_parse_head(Request *request, const char *data, size_t size) {
    if (size == 0 || size > MAX_HEAD || data[size - 1] != '\0')
        return -EPROTO;
    request->head = memcpy(must(malloc(size)), data, size);
    request->query = json_object();
    request->body = json_object();
    const char *key = "";
    for (const char *part = request->head; part < request->head + size; part += strlen(part) + 1) {
        const char *text = part + 1;
        switch (*part) {
        case HEAD_METHOD:
            request->method = text;
            break;
        case HEAD_SEGMENT:
            if (request->segment_count < REQUEST_MAX_SEGMENTS)
                request->segments[request->segment_count++] = text;
            break;
        case HEAD_KEY:
            key = text;
            break;
        case HEAD_VALUE:
            if (json_object_size(request->query) < MAX_ARGUMENTS)
                json_object_set_new(request->query, key, json_text(text));
            break;
        case HEAD_HOST:
            request->host = text;
            break;
        case HEAD_ORIGIN:
            request->origin = text;
            break;
        case HEAD_AUTHORIZATION:
            request->authorization = text;
            break;
        case HEAD_LAST_EVENT_ID:
            request->last_event_id = text;
            break;
        default:
            return -EPROTO;
        }
    }
    return request->method ? 0 : -EPROTO;
}

void request_finish(Request *request) {
    free(request->head);
    json_decref(request->query);
    json_decref(request->body);
    json_decref(request->command);
    stored_jobs_finish(&request->stored);
    *request = (Request){0};
}

void reply_finish(Reply *reply) {
    json_decref(reply->json);
    free(reply->text);
    *reply = (Reply){0};
}

Reply reply_of_error(int code, const Error *error) {
    static const struct {
        int code;
        unsigned status;
    } statuses[] = {{EINVAL, 400},   {EKEYEXPIRED, 401}, {EPERM, 403}, {ENOENT, 404}, {EOPNOTSUPP, 405}, {EBUSY, 409},
                    {ENOTUNIQ, 409}, {EFBIG, 413},       {ESRCH, 422}, {EDOM, 428},   {EDQUOT, 429},     {EIO, 503}};
    Reply reply = {.status = 500, .json = json_pack("{s:{s:o}}", "error", "message", json_text(error->text))};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        reply.status = statuses[i].code == -code ? statuses[i].status : reply.status;
    return reply;
}

#include "http/clients.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/http_messages.h"
#include "base/index.h"
#include "base/list.h"
#include "http/wire.h"

/* The library keeps a second copy of the cookies. It maps a pool of this size, so only what is used is resident. */
#define CONNECTION_MEMORY (4 * HTTP_MAX_HEADERS)
#define SILENCE_S 30
#define MAX_REQUEST_S 40.0 /* from the end of the one before, so that a trickle cannot keep a connection */
/* A body that was not asked for is skipped up to this size. With a larger one the connection is closed unread, and
 * the reset may overtake the answer. */
#define MAX_SKIPPED_BODY (16 << 10)
#define MAX_UNSENT_BYTES (64 << 20)
#define STREAM_BLOCK 4096

typedef enum Phase {
    PHASE_IDLE,    /* no head has arrived whole */
    PHASE_NO_BODY, /* the head is sent at the library's last call, since an earlier answer would end a keep-alive */
    PHASE_ASKING,  /* whether the body may be read */
    PHASE_READING,
    PHASE_SKIPPING,
    PHASE_ANSWERING,
} Phase;

typedef struct Request {
    Phase phase;
    bool may_send_body, is_too_large;
    char *body;
    size_t body_size;
    struct MHD_Response *response;
    unsigned status;
    size_t reply_bytes;
    char *stream; /* what has yet to be sent */
    size_t stream_size, stream_offset;
    bool has_stream_ended;
} Request;

typedef struct Client {
    uint64_t id;
    int fd;
    struct MHD_Connection *connection; /* NULL until the library has taken it */
    bool is_suspended, is_dropped;
    double since_s;
    Request request;
} Client;

static struct {
    Channel *channel;
    struct MHD_Daemon *http;
    List all, arriving; /* oldest first */
    void *by_id;
    size_t unsent_bytes;
} clients;

static enum MHD_Result suspend(Client *client) {
    client->is_suspended = true;
    MHD_suspend_connection(client->connection);
    return MHD_YES;
}

static void resume(Client *client) {
    if (client->is_suspended)
        MHD_resume_connection(client->connection);
    client->is_suspended = false;
}

static void drop(Client *client) {
    shutdown(client->fd, SHUT_RDWR);
    client->is_dropped = true;
    clients.unsent_bytes -= client->request.reply_bytes;
    client->request.reply_bytes = 0;
    resume(client);
}

static void end_request(Client *client) {
    Request *request = &client->request;
    clients.unsent_bytes -= request->reply_bytes;
    if (request->response)
        MHD_destroy_response(request->response);
    free(request->body);
    free(request->stream);
    *request = (Request){0};
    client->since_s = clock_now_s();
}

static void forget(Client *client) {
    channel_send(clients.channel, (Message){.type = HTTP_CLOSED, client->id});
    end_request(client);
    index_remove(&clients.by_id, client, index_by_number);
    list_remove_item(&clients.all, client);
    list_remove_item(&clients.arriving, client);
    free(client);
}

static enum MHD_Result answer(Client *client) {
    Request *request = &client->request;
    request->phase = PHASE_ANSWERING;
    return request->response ? MHD_queue_response(client->connection, request->status, request->response)
                             : suspend(client);
}

static void keep_body(Request *request, const char *data, size_t size) {
    request->is_too_large = request->is_too_large || request->body_size + size > HTTP_MAX_BODY;
    if (request->is_too_large)
        return;
    request->body = must(realloc(request->body, request->body_size + size));
    memcpy(request->body + request->body_size, data, size);
    request->body_size += size;
}

static enum MHD_Result take_head(Client *client, const char *method, const char *url) {
    Request *request = &client->request;
    if (wire_has_too_many_headers(client->connection, url)) {
        request->status = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
        request->response = must(MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT));
        return answer(client);
    }
    request->phase = wire_body_size(client->connection) > 0 ? PHASE_ASKING : PHASE_NO_BODY;
    if (request->phase == PHASE_NO_BODY)
        return MHD_YES;
    wire_send_head(clients.channel, client->id, client->connection, method, url);
    return suspend(client);
}

/* The library calls this with the head, with each part of the body, at the end, and again after each resume. */
static enum MHD_Result on_request(UNUSED void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, UNUSED const char *version, const char *data, size_t *size,
                                  void **request_context) {
    Client *client = *request_context =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    Request *request = &client->request;
    if (client->is_dropped)
        return MHD_NO;
    if (request->phase == PHASE_IDLE)
        return take_head(client, method, url);
    if (request->phase == PHASE_ASKING && (request->may_send_body || wire_body_size(connection) <= MAX_SKIPPED_BODY)) {
        request->phase = request->may_send_body ? PHASE_READING : PHASE_SKIPPING;
        return MHD_YES;
    }
    if (*size > 0) {
        if (request->phase == PHASE_READING)
            keep_body(request, data, *size);
        *size = 0;
        return MHD_YES;
    }
    if (request->phase == PHASE_NO_BODY)
        wire_send_head(clients.channel, client->id, connection, method, url);
    if (request->phase == PHASE_READING)
        wire_send_body(clients.channel, client->id, request->is_too_large ? NULL : request->body ?: "", request->body_size);
    free(request->body);
    request->body = NULL;
    return answer(client);
}

/* The next events are asked for only when the last have gone out, so nothing piles up for a slow reader. */
static ssize_t on_stream_read(void *context, UNUSED uint64_t position, char *buffer, size_t size) {
    Client *client = context;
    Request *request = &client->request;
    size_t left = request->stream_size - request->stream_offset, length = left < size ? left : size;
    if (length > 0) {
        memcpy(buffer, request->stream + request->stream_offset, length);
        request->stream_offset += length;
        return (ssize_t)length;
    }
    if (request->has_stream_ended || client->is_dropped)
        return (ssize_t)MHD_CONTENT_READER_END_OF_STREAM;
    if (!client->is_suspended) {
        channel_send(clients.channel, (Message){.type = HTTP_WANT_MORE, client->id});
        suspend(client);
    }
    return 0;
}

static void on_completed(UNUSED void *context, UNUSED struct MHD_Connection *connection, void **request_context,
                         UNUSED enum MHD_RequestTerminationCode code) {
    if (*request_context)
        end_request(*request_context);
}

static void on_connection(UNUSED void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode code) {
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        forget(*socket_context);
        return;
    }
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    for (size_t i = clients.arriving.count; i-- > 0;) {
        if (((Client *)clients.arriving.items[i])->fd == fd) {
            Client *client = *socket_context = list_remove(&clients.arriving, i);
            client->connection = connection;
            return;
        }
    }
}

/* A job's name may hold an encoded slash, so the path is split before it is decoded. */
static size_t keep_escapes(UNUSED void *context, UNUSED struct MHD_Connection *connection, char *text) {
    return strlen(text);
}

int clients_start(Channel *channel) {
    clients.channel = channel;
    /* The daemon bounds the connections. Here the limit only leaves room for those that are being closed. */
    clients.http = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
                                    on_request, NULL, MHD_OPTION_CONNECTION_LIMIT, 2U * HTTP_MAX_CONNECTIONS,
                                    MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
                                    MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_S, MHD_OPTION_NOTIFY_CONNECTION,
                                    on_connection, NULL, MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
                                    MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL, MHD_OPTION_END);
    return clients.http ? 0 : -EIO;
}

int clients_fd(void) {
    return MHD_get_daemon_info(clients.http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int clients_serve(void) {
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    MHD_run(clients.http);
    return MHD_get_timeout(clients.http, &timeout_ms) == MHD_YES && timeout_ms < INT_MAX ? (int)timeout_ms : -1;
}

static void add_client(uint64_t id, int fd) {
    Client *client = must(malloc(sizeof *client));
    *client = (Client){.id = id, .fd = fd, .since_s = clock_now_s()};
    list_append(&clients.all, client);
    list_append(&clients.arriving, client);
    index_add(&clients.by_id, client, index_by_number);
    struct sockaddr unknown = {.sa_family = AF_UNSPEC}; /* only the daemon knows who is calling */
    bool is_added = fd >= 0 && MHD_add_connection(clients.http, fd, &unknown, sizeof unknown) == MHD_YES;
    if (!is_added && index_find(&clients.by_id, &id, index_by_number))
        forget(client);
}

static void drop_slow_senders(void) {
    FOR_EACH_ITEM (Client, client, &clients.all)
        if (client->request.phase != PHASE_ANSWERING && !client->is_suspended &&
            clock_now_s() - client->since_s > MAX_REQUEST_S)
            drop(client);
}

/* Where replies pile up unread, the oldest connections give way. */
static void count_unsent(Client *client, size_t bytes) {
    FOR_EACH_ITEM (Client, other, &clients.all) {
        if (clients.unsent_bytes + bytes <= MAX_UNSENT_BYTES)
            break;
        if (other != client && other->request.reply_bytes > 0)
            drop(other);
    }
    clients.unsent_bytes += bytes - client->request.reply_bytes;
    client->request.reply_bytes = bytes;
}

static struct MHD_Response *open_stream(Client *client) {
    struct MHD_Response *response =
        must(MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, on_stream_read, client, NULL));
    MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* or nginx would hold the events back */
    return wire_add_headers(response, "text/event-stream");
}

static void take_for_client(Client *client, const Message *message) {
    Request *request = &client->request;
    switch (message->type) {
    case HTTP_SEND_BODY:
        request->may_send_body = true;
        client->since_s = clock_now_s(); /* the wait for the daemon was not the caller's */
        break;
    case HTTP_REPLY:
    case HTTP_ASSET:
    case HTTP_STREAM_START:
        request->status = message->type == HTTP_REPLY ? (unsigned)message->number : MHD_HTTP_OK;
        request->response = message->type == HTTP_STREAM_START ? open_stream(client) : wire_response(message);
        break;
    case HTTP_STREAM_DATA:
        request->stream = memcpy(must(realloc(request->stream, message->size)), message->data, message->size);
        request->stream_size = message->size;
        request->stream_offset = 0;
        break;
    case HTTP_STREAM_END:
        request->has_stream_ended = true;
        break;
    default:
        drop(client);
    }
    count_unsent(client, message->size);
    resume(client);
}

void clients_take_message(const Message *message, int fd) {
    Client *client = index_find(&clients.by_id, &message->id, index_by_number);
    if (message->type == HTTP_CONNECTION) {
        add_client(message->id, fd);
    } else if (message->type == HTTP_PING) {
        channel_send(clients.channel, (Message){.type = HTTP_PONG});
        drop_slow_senders();
    } else if (client && !client->is_dropped) {
        take_for_client(client, message);
    }
}

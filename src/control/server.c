#include "control/server.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/timer.h"
#include "control/archive.h"
#include "control/routes.h"
#include "control/stream.h"
#include "control/wire.h"

#define MAX_BODY (256 << 10)
#define MAX_HEADERS (16 << 10)
/* Each `run` keeps one connection waiting and opens another now and then. */
#define MAX_CONNECTIONS (2 * REGISTRY_MAX_LIVE + 2000)
#define MAX_TCP_CONNECTIONS 512
#define SILENCE_S 30
#define MAX_REQUEST_S 40.0 /* from the end of the one before, so that a trickle cannot keep a connection */
#define MAX_WAIT_S 20
/* The library serves every ready connection in one go. After this long, the rest wait for the guard to have its turn.
 */
#define TURN_S 0.005
/* A request that costs more CPU time than this counts as several. */
#define USUAL_COST_S 0.0002

typedef enum Wait { WAIT_NONE, WAIT_TURN, WAIT_CHANGE, WAIT_STORE, WAIT_FEED } Wait;

/* The request in progress on a connection. */
typedef struct Exchange {
    bool begun, complete, too_large, is_booked, has_waited;
    char *body;
    size_t body_size;
    Wait wait;
    double wait_end_s;
    uint64_t key, number; /* a job's and its revision, or the archive's ticket */
    struct MHD_Response *response;
    unsigned status;
    Stream *stream;
} Exchange;

typedef struct Client {
    struct Client *next;
    Server *server;
    struct MHD_Connection *connection;
    int fd;
    Caller caller;
    Account *account;
    bool has_shown_token, is_dropped;
    double since_s;
    Exchange exchange;
} Client;

struct Server {
    Api *api;
    Guard *guard;
    bool is_tcp;
    bool must_run; /* something has changed that the library will see only when it next runs */
    double turn_end_s;
    struct MHD_Daemon *http;
    sd_event_source *io, *timer;
    Client *clients;
    size_t client_count;
};

static enum MHD_Result suspend(Client *client, Wait wait, double seconds) {
    client->exchange.wait = wait;
    client->exchange.wait_end_s = clock_now_s() + seconds;
    MHD_suspend_connection(client->connection);
    return MHD_YES;
}

static ssize_t on_stream_read(void *context, UNUSED uint64_t position, char *buffer, size_t size) {
    Client *client = context;
    Stream *stream = client->exchange.stream;
    bool must_yield = stream->offset == stream->size && clock_now_s() > client->server->turn_end_s;
    ssize_t length = must_yield ? 0 : stream_read(stream, client->server->guard, buffer, size);
    if (length == 0)
        suspend(client, WAIT_FEED, INFINITY);
    return length < 0 ? (ssize_t)MHD_CONTENT_READER_END_OF_STREAM : length;
}

static struct MHD_Response *open_stream(Client *client, const Request *request) {
    client->exchange.stream = stream_create(request, wire_header(client->connection, "Last-Event-ID"));
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 4096, on_stream_read, client, NULL);
    if (response) {
        wire_add_headers(response, "text/event-stream");
        MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* or nginx would hold the events back */
    }
    return response;
}

static enum MHD_Result send_response(Client *client) {
    struct MHD_Response *response = client->exchange.response;
    client->exchange.response = NULL;
    enum MHD_Result result =
        response ? MHD_queue_response(client->connection, client->exchange.status, response) : MHD_NO;
    if (response)
        MHD_destroy_response(response);
    return result;
}

/* `r` is a refusal that has already been made, or 0. */
static void answer(Client *client, Request *request, const char *url, int r, Error *error) {
    Exchange *exchange = &client->exchange;
    char path[WIRE_MAX_PATH];
    Reply reply = {0};
    if (r >= 0 && exchange->too_large)
        r = error_set(error, -EFBIG, "the body is larger than %d KiB", MAX_BODY >> 10);
    if (r >= 0)
        r = wire_parse(client->connection, url, path, exchange->body, exchange->body_size, request, error);
    if (r >= 0)
        r = routes_handle(client->server->api, request, &reply, error);
    if (r < 0) {
        json_decref(reply.json);
        reply = wire_refusal(r, error);
    }
    exchange->key = reply.wait_key;
    exchange->number = reply.wait_revision;
    exchange->status = reply.status ?: 200;
    /* What the daemon has said of a job must survive its death. */
    if (r >= 0 && reply.json && request->caller.known)
        exchange->number = archive_ticket(&client->server->guard->registry);
    if (!reply.wait_key)
        exchange->response = reply.is_stream ? open_stream(client, request) : wire_response(&reply);
    json_decref(request->body);
    json_decref(request->query);
}

static enum MHD_Result serve(Client *client, const char *url, const char *method) {
    Server *server = client->server;
    Exchange *exchange = &client->exchange;
    Request request = {.caller = client->caller, .method = method, .may_wait = !exchange->has_waited};
    Error error;
    int r = !server->is_tcp
                ? 0
                : access_check_headers(server->api, wire_header(client->connection, "Host"),
                                       wire_header(client->connection, "Origin"),
                                       wire_header(client->connection, "Authorization"), &request.caller, &error);
    client->has_shown_token = request.caller.known;

    /* A caller who is over the quota is slowed and not refused, so that no script breaks. */
    Account *account = registry_account(&server->guard->registry, request.caller.uid);
    double start_s = clock_now_s(), each_s = 1.0 / (double)server->guard->config->requests_per_s;
    double wait_s = exchange->is_booked || account->is_exempt ? 0 : allowance_wait_s(&account->requests, start_s);
    if (!exchange->is_booked)
        allowance_spend(&account->requests, each_s, start_s);
    exchange->is_booked = true;
    if (wait_s > 0 || start_s > server->turn_end_s)
        return suspend(client, WAIT_TURN, wait_s);

    double cpu_s = account->is_exempt ? 0 : clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    answer(client, &request, url, r, &error);
    if (!account->is_exempt)
        allowance_spend(&account->requests,
                        each_s * fmax((clock_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu_s) / USUAL_COST_S - 1, 0), start_s);
    if (request.caller.known)
        server->guard->active_s = fmax(server->guard->active_s, start_s);
    exchange->has_waited = exchange->key != 0;
    if (exchange->key)
        return suspend(client, WAIT_CHANGE, MAX_WAIT_S);
    return exchange->number && exchange->response ? suspend(client, WAIT_STORE, ARCHIVE_PATIENCE_S)
                                                  : send_response(client);
}

static void take_body(Exchange *exchange, const char *data, size_t size) {
    exchange->too_large = exchange->too_large || exchange->body_size + size > MAX_BODY;
    if (exchange->too_large)
        return;
    exchange->body = must(realloc(exchange->body, exchange->body_size + size));
    memcpy(exchange->body + exchange->body_size, data, size);
    exchange->body_size += size;
}

static enum MHD_Result on_request(UNUSED void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, UNUSED const char *version, const char *data, size_t *size,
                                  void **request_context) {
    Client *client = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client)
        return MHD_NO;
    Exchange *exchange = &client->exchange;
    *request_context = client;
    if (!exchange->begun || *size > 0) {
        if (*size > 0)
            take_body(exchange, data, *size);
        exchange->begun = true;
        *size = 0;
        return MHD_YES;
    }
    exchange->complete = true;
    return exchange->response ? send_response(client) : serve(client, url, method);
}

static void end_exchange(Client *client) {
    free(client->exchange.body);
    stream_destroy(client->exchange.stream);
    if (client->exchange.response)
        MHD_destroy_response(client->exchange.response);
    client->exchange = (Exchange){0};
    client->since_s = clock_now_s();
}

static void on_completed(UNUSED void *context, UNUSED struct MHD_Connection *connection, void **request_context,
                         UNUSED enum MHD_RequestTerminationCode code) {
    if (*request_context)
        end_exchange(*request_context);
}

static void drop(Client *client) {
    shutdown(client->fd, SHUT_RDWR);
    client->is_dropped = true;
    client->exchange.wait_end_s = 0;
}

/* Over TCP anybody can fill the table, so the oldest stranger makes room for a newcomer. */
static void make_room(Server *server) {
    Client *oldest = NULL;
    for (Client *client = server->clients; client; client = client->next)
        if (!client->has_shown_token && !client->is_dropped && (!oldest || client->since_s <= oldest->since_s))
            oldest = client;
    if (oldest)
        drop(oldest);
}

/* NULL, with the socket shut, if the caller is unknown or has too many connections. */
static Client *greet(Server *server, struct MHD_Connection *connection) {
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct ucred peer = {.uid = UID_ANONYMOUS};
    bool known = !server->is_tcp && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0;
    Account *account = registry_account(&server->guard->registry, peer.uid);
    if (!server->is_tcp && (!known || (!account->is_exempt &&
                                       (int64_t)account->connections >= server->guard->config->connections_per_user))) {
        shutdown(fd, SHUT_RDWR);
        return NULL;
    }
    if (server->is_tcp && server->client_count >= MAX_TCP_CONNECTIONS - MAX_TCP_CONNECTIONS / 8)
        make_room(server);
    Client *client = must(calloc(1, sizeof *client));
    *client = (Client){.next = server->clients,
                       .server = server,
                       .connection = connection,
                       .fd = fd,
                       .account = account,
                       .since_s = clock_now_s(),
                       .caller = {known, server->is_tcp, peer.uid, peer.pid, fd, INFINITY}};
    account->connections++;
    server->client_count++;
    return server->clients = client;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **socket_context,
                          enum MHD_ConnectionNotificationCode code) {
    Server *server = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *socket_context = greet(server, connection);
        return;
    }
    for (Client **link = &server->clients, *client; (client = *link); link = &client->next) {
        if (client == *socket_context) {
            *link = client->next;
            client->account->connections--;
            server->client_count--;
            server->must_run = true; /* if it had stopped listening for lack of descriptors, it starts again then */
            end_exchange(client);
            free(client);
            return;
        }
    }
}

/* A job's name may hold an encoded slash, so the path is split before it is decoded. */
static size_t keep_escapes(UNUSED void *context, UNUSED struct MHD_Connection *connection, char *text) {
    return strlen(text);
}

static int on_io(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context) {
    Server *server = context;
    server->must_run = false;
    server->turn_end_s = clock_now_s() + TURN_S;
    MHD_run(server->http);
    return 0;
}

static int on_timer(sd_event_source *source, UNUSED uint64_t usec, void *context) {
    return on_io(source, -1, 0, context);
}

/* When a connection needs us next; the past if it does now. */
static double due_of(const Client *client, double now_s) {
    const Exchange *exchange = &client->exchange;
    const Guard *guard = client->server->guard;
    const Job *job = exchange->wait == WAIT_CHANGE ? registry_find_key(&guard->registry, exchange->key) : NULL;
    if (exchange->wait == WAIT_NONE)
        return exchange->complete || client->is_dropped ? INFINITY : client->since_s + MAX_REQUEST_S;
    if ((exchange->wait == WAIT_CHANGE && (!job || job->revision != exchange->number)) ||
        (exchange->wait == WAIT_STORE && archive_has_settled(exchange->number, now_s)))
        return 0;
    return fmin(exchange->wait_end_s, exchange->wait == WAIT_FEED ? stream_due_s(exchange->stream) : INFINITY);
}

/* Runs before the loop sleeps, when all that has happened to the jobs is known. */
static int on_prepare(UNUSED sd_event_source *source, void *context) {
    Server *server = context;
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    double now_s = clock_now_s();
    double due_s = MHD_get_timeout(server->http, &timeout_ms) == MHD_YES ? now_s + (double)timeout_ms / 1000 : INFINITY;
    for (Client *client = server->clients; client; client = client->next) {
        double its_s = due_of(client, now_s);
        if (its_s > now_s) {
            due_s = fmin(due_s, its_s);
        } else if (client->exchange.wait == WAIT_NONE) {
            drop(client);
        } else {
            client->exchange.wait = WAIT_NONE;
            server->must_run = true;
            MHD_resume_connection(client->connection);
        }
    }
    return timer_set(server->timer, server->must_run ? now_s : due_s);
}

Server *server_create(Api *api, int fd, bool is_tcp) {
    Server *server = must(calloc(1, sizeof *server));
    Guard *guard = api->guard;
    *server = (Server){.api = api, .guard = guard, .is_tcp = is_tcp};
    server->http = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(is_tcp ? MAX_TCP_CONNECTIONS : MAX_CONNECTIONS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_HEADERS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_S,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL, MHD_OPTION_END);
    if (!server->http ||
        sd_event_add_io(guard->loop, &server->io, MHD_get_daemon_info(server->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                        EPOLLIN, on_io, server) < 0 ||
        sd_event_add_time(guard->loop, &server->timer, CLOCK_MONOTONIC, 0, 1, on_timer, server) < 0 ||
        sd_event_source_set_prepare(server->io, on_prepare) < 0) {
        server_destroy(server);
        return NULL;
    }
    return server;
}

void server_destroy(Server *server) {
    if (!server)
        return;
    sd_event_source_unref(server->io);
    sd_event_source_unref(server->timer);
    for (const Client *client = server->clients; client; client = client->next)
        if (client->exchange.wait != WAIT_NONE)
            MHD_resume_connection(client->connection); /* the library cannot stop with one suspended */
    /* The socket may be systemd's, which must go on listening, so the library is not left to shut it down. */
    int fd = server->http ? MHD_quiesce_daemon(server->http) : -1;
    if (server->http)
        MHD_stop_daemon(server->http);
    if (fd >= 0)
        close(fd);
    free(server);
}

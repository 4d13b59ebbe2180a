#include "api/server.h"

#include <errno.h>
#include <math.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/socket.h>

#include "api/listen.h"
#include "api/routes.h"
#include "base/clock.h"

#define LONGEST_BODY (256 << 10)
#define LONGEST_PATH 1024
/* Each `run` keeps one connection waiting and opens another now and then. */
#define MOST_CONNECTIONS (2 * REGISTRY_MOST_LIVE + 1000)
#define MOST_CONNECTIONS_PER_USER (2 * REGISTRY_MOST_LIVE_PER_USER + 100)
#define MOST_TCP_CONNECTIONS 256
#define SILENCE_S 30
#define LONGEST_WAIT_S 20

typedef struct Client {
    struct Client *next;
    struct MHD_Connection *connection;
    Caller caller;

    /* The request in progress. */
    bool begun, too_large, waiting, waited;
    char *body;
    size_t body_size;
    uint64_t wait_key, wait_revision;
    double wait_end_s;
} Client;

struct Server {
    Guard *guard;
    bool is_tcp;
    bool has_resumed; /* a connection, which the library will see only when it next runs */
    struct MHD_Daemon *http;
    sd_event_source *io, *timer;
    Client *clients;
};

static unsigned status_of(int r) {
    static const struct {
        int code;
        unsigned status;
    } statuses[] = {{EINVAL, 400},   {EPERM, 403}, {ENOENT, 404}, {EOPNOTSUPP, 405}, {EBUSY, 409},
                    {ENOTUNIQ, 409}, {EFBIG, 413}, {ESRCH, 422},  {EDQUOT, 429}};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].code == -r)
            return statuses[i].status;
    return 500;
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, Reply *reply) {
    char *text = reply->csv ?: json_dumps(reply->json, JSON_COMPACT | JSON_DIGITS);
    json_decref(reply->json);
    struct MHD_Response *response =
        text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE) : NULL;
    if (!response) {
        free(text);
        return MHD_NO;
    }
    MHD_add_response_header(response, "Content-Type", reply->csv ? "text/csv" : "application/json");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    enum MHD_Result result = MHD_queue_response(connection, reply->status ?: 200, response);
    MHD_destroy_response(response);
    return result;
}

static int dispatch(Server *server, Client *client, const char *url, const char *method, Reply *reply, Error *error) {
    /* A web page can reach loopback under a name of its own, and would then be allowed to read the answers. */
    const char *host = MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, "Host");
    if (server->is_tcp && host && !listen_is_loopback(host))
        return error_set(error, -EPERM, "the Host header must name localhost");
    if (client->too_large)
        return error_set(error, -EFBIG, "the body is larger than %d KiB", LONGEST_BODY >> 10);
    json_error_t problem;
    json_auto_t *body = client->body_size ? json_loadb(client->body, client->body_size, 0, &problem) : json_object();
    if (!json_is_object(body))
        return error_set(error, -EINVAL, "the body is not a JSON object%s%s", body ? "" : ": ",
                         body ? "" : problem.text);

    Request request = {.caller = client->caller, .method = method, .body = body, .may_wait = !client->waited};
    request.after = MHD_lookup_connection_value(client->connection, MHD_GET_ARGUMENT_KIND, "after");
    char path[LONGEST_PATH], *rest = NULL;
    snprintf(path, sizeof path, "%s", url);
    for (char *segment = strtok_r(path, "/", &rest); segment && request.segment_count < REQUEST_MOST_SEGMENTS;
         segment = strtok_r(NULL, "/", &rest)) {
        MHD_http_unescape(segment);
        request.segments[request.segment_count++] = segment;
    }
    return routes_handle(server->guard, &request, reply, error);
}

static void take_body(Client *client, const char *data, size_t size) {
    client->too_large = client->too_large || client->body_size + size > LONGEST_BODY;
    if (client->too_large)
        return;
    client->body = must(realloc(client->body, client->body_size + size));
    memcpy(client->body + client->body_size, data, size);
    client->body_size += size;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url, const char *method,
                                  UNUSED const char *version, const char *data, size_t *size, void **request_context) {
    Server *server = context;
    Client *client = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!client)
        return MHD_NO;
    *request_context = client;
    if (!client->begun || *size > 0) {
        if (*size > 0)
            take_body(client, data, *size);
        client->begun = true;
        *size = 0;
        return MHD_YES;
    }
    Reply reply = {0};
    Error error;
    int r = dispatch(server, client, url, method, &reply, &error);
    if (client->caller.known)
        server->guard->active_s = clock_now_s();
    if (r < 0)
        reply =
            (Reply){.status = status_of(r), .json = json_pack("{s:{s:o}}", "error", "message", json_text(error.text))};
    if (!reply.wait_key)
        return send_reply(connection, &reply);
    client->waiting = client->waited = true;
    client->wait_key = reply.wait_key;
    client->wait_revision = reply.wait_revision;
    client->wait_end_s = clock_now_s() + LONGEST_WAIT_S;
    MHD_suspend_connection(connection);
    return MHD_YES;
}

static void on_completed(UNUSED void *context, UNUSED struct MHD_Connection *connection, void **request_context,
                         UNUSED enum MHD_RequestTerminationCode code) {
    Client *client = *request_context;
    if (!client)
        return;
    free(client->body);
    *client = (Client){.next = client->next, .connection = client->connection, .caller = client->caller};
}

/* NULL, with the socket shut, if the caller is unknown or has too many connections. */
static Client *greet(Server *server, struct MHD_Connection *connection) {
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct ucred peer = {.uid = (uid_t)-1};
    bool known = !server->is_tcp && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0;
    size_t others = 0;
    for (const Client *other = server->clients; other; other = other->next)
        others += other->caller.uid == peer.uid;
    if (others >= MOST_CONNECTIONS_PER_USER || (!known && !server->is_tcp)) {
        shutdown(fd, SHUT_RDWR);
        return NULL;
    }
    Client *client = must(calloc(1, sizeof *client));
    *client = (Client){.next = server->clients, .connection = connection, .caller = {known, peer.uid, peer.pid}};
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
            free(client->body);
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
    server->has_resumed = false;
    MHD_run(server->http);
    return 0;
}

static int on_timer(sd_event_source *source, UNUSED uint64_t usec, void *context) {
    return on_io(source, -1, 0, context);
}

/* Runs before the loop sleeps, when all that has happened to the jobs is known. */
static int on_prepare(UNUSED sd_event_source *source, void *context) {
    Server *server = context;
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    double now_s = clock_now_s();
    double due_s = MHD_get_timeout(server->http, &timeout_ms) == MHD_YES ? now_s + (double)timeout_ms / 1000 : INFINITY;
    for (Client *client = server->clients; client; client = client->next) {
        if (!client->waiting)
            continue;
        const Job *job = registry_find_key(&server->guard->registry, client->wait_key);
        if (!job || job->revision != client->wait_revision || now_s >= client->wait_end_s) {
            client->waiting = false;
            server->has_resumed = true;
            MHD_resume_connection(client->connection);
        }
        due_s = fmin(due_s, client->wait_end_s);
    }
    return guard_set_timer(server->timer, server->has_resumed ? now_s : due_s);
}

Server *server_create(Guard *guard, int fd, bool is_tcp) {
    Server *server = must(calloc(1, sizeof *server));
    *server = (Server){.guard = guard, .is_tcp = is_tcp};
    server->http = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
                                    MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
                                    (unsigned)(is_tcp ? MOST_TCP_CONNECTIONS : MOST_CONNECTIONS),
                                    MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)SILENCE_S, MHD_OPTION_NOTIFY_CONNECTION,
                                    on_connection, server, MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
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
        if (client->waiting)
            MHD_resume_connection(client->connection); /* the library cannot stop with one suspended */
    if (server->http)
        MHD_stop_daemon(server->http);
    free(server);
}

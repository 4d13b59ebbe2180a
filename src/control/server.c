#include "control/server.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/helper.h"
#include "base/http_messages.h"
#include "base/index.h"
#include "base/list.h"
#include "base/timer.h"
#include "control/exchange.h"

#define MAX_TCP_CONNECTIONS 512
#define MAX_UNIX_CONNECTIONS (HTTP_MAX_CONNECTIONS - MAX_TCP_CONNECTIONS)
_Static_assert(MAX_UNIX_CONNECTIONS > 2 * REGISTRY_MAX_LIVE,
               "each `run` keeps one waiting, and opens another now and then");
/* A caller may send a request and close at once. After this long, nothing more is done in its name. */
#define AFTER_HANG_UP_S 2.0
/* A connection that cannot be accepted stays pending, and would keep the loop spinning. */
#define ACCEPT_RETRY_S 0.1

typedef struct Listener {
    Server *server;
    bool is_tcp;
    sd_event_source *source; /* owns the socket */
    List connections;
} Listener;

typedef struct Connection {
    uint64_t id;
    Listener *listener;
    int fd;
    sd_event_source *source; /* waits for the caller to hang up, and then is a timer */
    Account *account;
    Exchange *exchange;
} Connection;

struct Server {
    Api *api;
    Helper *http;
    Listener listeners[2];
    sd_event_source *retry;
    void *by_id;
    uint64_t last_id;
};

static void close_connection(Connection *connection) {
    Listener *listener = connection->listener;
    list_remove_item(&listener->connections, connection);
    index_remove(&listener->server->by_id, connection, index_by_number);
    connection->account->connections--;
    exchange_destroy(connection->exchange);
    sd_event_source_unref(connection->source);
    close(connection->fd);
    free(connection);
}

/* The shutdown takes the connection from the HTTP process too, whatever that does. */
static void hang_up(Connection *connection) {
    shutdown(connection->fd, SHUT_RDWR);
    channel_send(helper_channel(connection->listener->server->http), (Message){.type = HTTP_HANG_UP, connection->id});
    close_connection(connection);
}

static int on_time_after_hang_up(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *connection) {
    hang_up(connection);
    return 0;
}

static int on_hang_up(sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context) {
    Connection *connection = context;
    sd_event *loop = sd_event_source_get_event(source);
    connection->source = sd_event_source_unref(source);
    if (sd_event_add_time(loop, &connection->source, CLOCK_MONOTONIC,
                          clock_to_timer_us(clock_now_s() + AFTER_HANG_UP_S), 0, on_time_after_hang_up, connection) < 0)
        hang_up(connection);
    return 0;
}

/* Over TCP anybody can fill the table, so the oldest caller without a token makes room for a newcomer. */
static void make_room(Listener *listener) {
    Connection *oldest = NULL;
    FOR_EACH_ITEM (Connection, connection, &listener->connections)
        if (!exchange_has_shown_token(connection->exchange) &&
            (!oldest || exchange_started_s(connection->exchange) < exchange_started_s(oldest->exchange)))
            oldest = connection;
    if (oldest)
        hang_up(oldest);
}

/* Takes over `fd` unless it fails. */
static int add_connection(Listener *listener, int fd) {
    Server *server = listener->server;
    Guard *guard = server->api->guard;
    struct ucred peer = {.uid = UID_ANONYMOUS};
    if (!listener->is_tcp && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return -errno;
    Account *account = registry_account(&guard->registry, peer.uid);
    if (listener->is_tcp && listener->connections.count >= MAX_TCP_CONNECTIONS)
        make_room(listener);
    if (listener->connections.count >= (listener->is_tcp ? MAX_TCP_CONNECTIONS : MAX_UNIX_CONNECTIONS) ||
        (!listener->is_tcp && !account->is_exempt &&
         (int64_t)account->connections >= guard->config->connections_per_user))
        return -EDQUOT;

    Channel *channel = helper_channel(server->http);
    uint64_t id = ++server->last_id;
    int r = channel_send_fd(channel, (Message){.type = HTTP_CONNECTION, id}, fd);
    if (r < 0)
        return r;
    Caller caller = {!listener->is_tcp, listener->is_tcp, peer.uid, peer.pid, fd, INFINITY};
    Connection *connection = must(malloc(sizeof *connection));
    *connection = (Connection){id, listener, fd, NULL, account, exchange_create(server->api, &caller, channel, id)};
    account->connections++;
    list_append(&listener->connections, connection);
    index_add(&server->by_id, connection, index_by_number);
    if (sd_event_add_io(guard->loop, &connection->source, fd, 0, on_hang_up, connection) < 0)
        hang_up(connection);
    return 0;
}

static int on_retry(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context) {
    Server *server = context;
    for (size_t i = 0; i < COUNT_OF(server->listeners); i++)
        if (server->listeners[i].source)
            sd_event_source_set_enabled(server->listeners[i].source, SD_EVENT_ON);
    return 0;
}

/* Callers wait in the kernel's queue while the HTTP process is away, or we have no descriptors for them. */
static int on_caller(sd_event_source *source, int listening, UNUSED uint32_t events, void *context) {
    Listener *listener = context;
    int spare = helper_is_ready(listener->server->http) ? dup(listening) : -1; /* for the copy that is handed over */
    int fd = spare < 0 ? -1 : accept4(listening, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 && (spare < 0 || errno == EMFILE || errno == ENFILE)) {
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        timer_set(listener->server->retry, clock_now_s() + ACCEPT_RETRY_S);
    }
    file_close(&spare);
    if (fd >= 0 && add_connection(listener, fd) < 0)
        close(fd);
    return 0;
}

static int on_message(const Message *message, void *context) {
    Server *server = context;
    Connection *connection = index_find(&server->by_id, &message->id, index_by_number);
    if (!connection) /* a pong, or it crossed our hanging up */
        return 0;
    if (message->type != HTTP_CLOSED)
        return exchange_take_message(connection->exchange, message);
    close_connection(connection);
    return 0;
}

static bool has_work(void *server) {
    return ((Server *)server)->by_id != NULL;
}

static void on_gone(void *context) {
    Server *server = context;
    for (size_t i = 0; i < COUNT_OF(server->listeners); i++)
        for (Connection *connection; (connection = list_last(&server->listeners[i].connections));)
            close_connection(connection);
}

Server *server_create(Api *api) {
    static const HelperKind kind = {NAME_HTTP, HTTP_MAX_BODY, HTTP_PING, on_message, has_work, on_gone};
    Server *server = must(calloc(1, sizeof *server));
    server->api = api;
    if (sd_event_add_time(api->guard->loop, &server->retry, CLOCK_MONOTONIC, UINT64_MAX, 1, on_retry, server) >= 0 &&
        (server->http = helper_create(api->guard->loop, &kind, server)))
        return server;
    server_destroy(server);
    return NULL;
}

void server_destroy(Server *server) {
    if (!server)
        return;
    helper_destroy(server->http);
    for (size_t i = 0; i < COUNT_OF(server->listeners); i++) {
        sd_event_source_unref(server->listeners[i].source);
        list_finish(&server->listeners[i].connections);
    }
    sd_event_source_unref(server->retry);
    free(server);
}

int server_listen(Server *server, int fd, bool is_tcp) {
    Listener *listener = &server->listeners[is_tcp];
    assert(!listener->source);
    *listener = (Listener){.server = server, .is_tcp = is_tcp};
    int r = sd_event_add_io(server->api->guard->loop, &listener->source, fd, EPOLLIN, on_caller, listener);
    if (r >= 0)
        return sd_event_source_set_io_fd_own(listener->source, true);
    close(fd);
    return r;
}

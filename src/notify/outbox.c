#include "notify/outbox.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/names.h"
#include "base/paths.h"
#include "base/spawn.h"

#define MAX_QUEUED 100

static void note_result(Route *route, const char *failure) {
    error_set(&route->last_failure, 0, "%s", failure);
    route->failures += *failure != '\0';
    if (*failure)
        log_line("a notice was not delivered by %s: %s", receiver_label(route->receiver).text, failure);
}

/* The address travels on the sender's standard input, where `ps` cannot show it. Its answer comes back the same way.
 */
static void dispatch(Route *route) {
    json_auto_t *order = json_pack("{s:i, s:O, s:O}", "after_pid", route->sender, "receiver", route->receiver, "notice",
                                   json_array_get(route->queue, 0));
    json_decref(route->in_flight);
    route->in_flight = json_incref(json_array_get(route->queue, 0));
    json_array_remove(route->queue, 0);
    AUTO_FREE char *text = must(json_dumps(order, JSON_COMPACT | JSON_DIGITS));
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int pair[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 ||
                        send(pair[0], text, strlen(text), MSG_DONTWAIT) < 0
                    ? -errno
                    : spawn_program(path_format("%s/" NAME_CLIENT, path_of_programs().text).text,
                                    (char *[]){NAME_DELIVER, NULL}, environ, pair[1], null);
    file_close(&pair[1]);
    shutdown(pair[0], SHUT_WR);
    route->socket = pair[0];
    route->sender = pid < 0 ? 0 : pid;
    if (pid < 0) {
        file_close(&route->socket);
        note_result(route, path_format(NAME_CLIENT " cannot be started: %s", strerror(-pid)).text);
    }
}

static void collect(Route *route) {
    int status = 0;
    if (waitpid(route->sender, &status, WNOHANG) == 0)
        return;
    char failure[400] = "";
    recv(route->socket, failure, sizeof failure - 1, MSG_DONTWAIT);
    note_result(route, *failure || status == 0 ? failure : "its process died");
    file_close(&route->socket);
    route->sender = 0;
}

static void close_route(Route *route) {
    file_close(&route->socket);
    json_decref(route->receiver);
    json_decref(route->queue);
    json_decref(route->in_flight);
}

void outbox_set_receivers(Outbox *outbox, const json_t *receivers) {
    size_t count = json_array_size(receivers);
    Route *routes = must(calloc(count + 1, sizeof *routes));
    for (size_t i = 0; i < count; i++) {
        json_t *receiver = json_array_get(receivers, i);
        Route *old = outbox->routes;
        while (old < outbox->routes + outbox->count && !json_equal(old->receiver, receiver))
            old++;
        bool stays = old < outbox->routes + outbox->count;
        routes[i] = stays ? *old : (Route){.receiver = json_incref(receiver), .queue = json_array(), .socket = -1};
        if (stays)
            *old = (Route){.socket = -1};
    }
    for (Route *old = outbox->routes; old < outbox->routes + outbox->count; old++) {
        if (old->sender && kill(old->sender, SIGKILL) == 0)
            waitpid(old->sender, NULL, 0);
        close_route(old);
    }
    free(outbox->routes);
    *outbox = (Outbox){routes, count};
}

void outbox_post(Outbox *outbox, json_t *notice) {
    for (size_t i = 0; i < outbox->count; i++) {
        outbox->routes[i].failures += json_array_size(outbox->routes[i].queue) == MAX_QUEUED;
        json_push_bounded(outbox->routes[i].queue, json_incref(notice), MAX_QUEUED);
    }
}

bool outbox_tend(Outbox *outbox) {
    bool is_busy = false;
    for (size_t i = 0; i < outbox->count; i++) {
        Route *route = &outbox->routes[i];
        if (route->sender)
            collect(route);
        if (!route->sender && json_array_size(route->queue) > 0)
            dispatch(route);
        is_busy = is_busy || route->sender || json_array_size(route->queue) > 0;
    }
    return is_busy;
}

/* An address is a secret, so a receiver is known by a hash of it (FNV-1a). */
static Path key_of(const Route *route) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (const char *at = json_get_text(route->receiver, "target"); *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3U;
    return path_format("%016llx", (unsigned long long)hash);
}

json_t *outbox_take_undelivered(Outbox *outbox) {
    json_t *undelivered = json_object();
    for (Route *route = outbox->routes; route < outbox->routes + outbox->count; route++) {
        int status = 0;
        if (route->sender && kill(route->sender, SIGKILL) == 0 && waitpid(route->sender, &status, 0) > 0 && status != 0)
            json_array_insert(route->queue, 0, route->in_flight);
        route->sender = 0;
        if (json_array_size(route->queue) > 0)
            json_object_set_new(undelivered, key_of(route).text, json_copy(route->queue));
        json_array_clear(route->queue);
    }
    return undelivered;
}

void outbox_post_undelivered(Outbox *outbox, const json_t *undelivered) {
    for (Route *route = outbox->routes; route < outbox->routes + outbox->count; route++) {
        const json_t *notices = json_object_get(undelivered, key_of(route).text);
        for (size_t i = 0; i < json_array_size(notices); i++)
            json_push_bounded(route->queue, json_incref(json_array_get(notices, i)), MAX_QUEUED);
    }
}

void outbox_finish(Outbox *outbox) {
    for (size_t i = 0; i < outbox->count; i++) {
        Route *route = &outbox->routes[i];
        while (json_array_size(route->queue) > 0) {
            file_close(&route->socket);
            dispatch(route);
        }
        close_route(route);
    }
    free(outbox->routes);
    *outbox = (Outbox){0};
}

json_t *outbox_view(const Outbox *outbox) {
    json_t *list = json_array();
    for (size_t i = 0; i < outbox->count; i++) {
        const Route *route = &outbox->routes[i];
        json_array_append_new(
            list, json_pack("{s:o, s:I, s:I, s:o}", "label", json_text(receiver_label(route->receiver).text), "pending",
                            (json_int_t)json_array_size(route->queue) + (route->sender != 0), "failures",
                            (json_int_t)route->failures, "last_failure",
                            route->last_failure.text[0] ? json_text(route->last_failure.text) : json_null()));
    }
    return list;
}

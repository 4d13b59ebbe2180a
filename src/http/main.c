#include "http/main.h"

#include <jansson.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/log.h"
#include "base/names.h"
#include "http/clients.h"

/* So that the clients get a turn between the daemon's messages. */
#define MAX_MESSAGES_AT_ONCE 64

/* False once the daemon has gone. */
static bool take_messages(Channel *channel) {
    Message message;
    int r = 1, fd;
    for (int i = 0; i < MAX_MESSAGES_AT_ONCE && (r = channel_receive(channel, &message, &fd)) > 0; i++)
        clients_take_message(&message, fd);
    return r >= 0;
}

static void serve(Channel *channel) {
    struct pollfd fds[] = {{.fd = channel_fd(channel)}, {.fd = clients_fd(), .events = POLLIN}};
    do {
        int timeout_ms = clients_serve();
        channel_flush(channel);
        fds[0].events = POLLIN | (channel_backlog_bytes(channel) > 0 ? POLLOUT : 0);
        poll(fds, COUNT_OF(fds), timeout_ms);
    } while (take_messages(channel));
}

int http_main(void) {
    if (confine_begin(NAME_HTTP) < 0)
        return EXIT_FAILURE;
    mlockall(MCL_CURRENT | MCL_ONFAULT); /* `run` hears through us that its job should save, when memory is short */
    json_object_seed(0);                 /* while it can still open /dev/urandom */
    Channel *channel = channel_create(STDIN_FILENO, SIZE_MAX);
    if (clients_start(channel) < 0) {
        log_line("the HTTP server did not start");
        _exit(EXIT_FAILURE);
    }
    confine_end(NAME_HTTP);
    serve(channel);
    _exit(EXIT_SUCCESS); /* the filter forbids what a sanitizer's exit handlers do */
}

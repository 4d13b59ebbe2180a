#include "daemon/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/log.h"
#include "control/listen.h"
#include "guard/probes.h"
#include "guard/steps.h"

/* -1 if systemd has handed over no such socket. */
static int inherited(bool is_tcp, int type) {
    static int count = -1;
    if (count < 0)
        count = sd_listen_fds(true);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        if ((is_tcp ? sd_is_socket_inet(fd, AF_UNSPEC, type, -1, 0) : sd_is_socket(fd, AF_UNIX, type, -1)) <= 0)
            continue;
        fcntl(fd, F_SETFL, O_NONBLOCK);
        if (type == SOCK_DGRAM)
            setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
        return fd;
    }
    return -1;
}

static int serve_tcp(Sockets *sockets, int fd, Error *error) {
    if (fd < 0)
        return fd;
    if (server_listen(sockets->server, fd, true) < 0)
        return error_set(error, -EIO, "the HTTP server did not start");
    sockets->api->url = listen_url(fd);
    log_line("listening on %s", sockets->api->url.text);
    return 0;
}

/* Several users of one machine may each want a dashboard, so any free port will do. */
static int open_port_on_demand(void *context, Error *error) {
    Sockets *sockets = context;
    if (strcasecmp(sockets->settings->listen.text, "none") == 0)
        return error_set(error, -EBUSY, "the daemon has no TCP port, since its `listen` is none");
    int fd = listen_tcp(DEFAULT_LISTEN, false, error);
    return serve_tcp(sockets, fd >= 0 ? fd : listen_tcp("127.0.0.1:0", false, error), error);
}

static int open_port(Sockets *sockets, Error *error) {
    const Settings *settings = sockets->settings;
    int fd = inherited(true, SOCK_STREAM);
    if (fd < 0 && (!settings->listen.text[0] || strcasecmp(settings->listen.text, "none") == 0))
        return 0;
    int r = serve_tcp(
        sockets,
        fd >= 0 ? fd : listen_tcp(settings->listen.text, sockets->api->guard->config->listen_beyond_loopback, error),
        error);
    if (r < 0 && r != -EINVAL && !settings->listen_required) {
        log_line("%s; going on without TCP", error->text);
        return 0;
    }
    return r;
}

static int open_unix(Sockets *sockets, size_t place, const char *suffix, int type, Error *error) {
    Path path = path_format("%s%s", sockets->settings->socket.text, suffix);
    int fd = inherited(false, type);
    if (fd < 0 && (fd = listen_unix(path.text, type, error)) >= 0)
        sockets->created[place] = path;
    return fd;
}

int sockets_open(Sockets *sockets, Api *api, const Settings *settings, Error *error) {
    Guard *guard = api->guard;
    api->open_port = open_port_on_demand;
    api->context = sockets;
    sockets->api = api;
    sockets->settings = settings;
    if (!(sockets->server = server_create(api)))
        return error_set(error, -EIO, "the HTTP process did not start");
    int r = open_port(sockets, error);
    int fd = r < 0 ? r : open_unix(sockets, 0, "", SOCK_STREAM, error);
    if (fd < 0)
        return fd;
    if (server_listen(sockets->server, fd, false) < 0)
        return error_set(error, -EIO, "the HTTP server did not start");

    fd = open_unix(sockets, 1, STEP_SOCKET_SUFFIX, SOCK_DGRAM, error);
    if (fd < 0 || steps_listen(guard, fd, probes_take_over) < 0)
        log_line("steps cannot be sent as datagrams: %s", fd < 0 ? error->text : "out of memory");
    fd = open_unix(sockets, 2, PROBE_SOCKET_SUFFIX, SOCK_SEQPACKET, error);
    if (fd < 0 || probes_listen(guard, fd) < 0)
        log_line("probes cannot connect: %s", fd < 0 ? error->text : "out of memory");
    return 0;
}

void sockets_close(Sockets *sockets) {
    for (size_t i = 0; i < COUNT_OF(sockets->created); i++)
        if (sockets->created[i].text[0])
            unlink(sockets->created[i].text);
    server_destroy(sockets->server);
    if (sockets->api)
        tokens_finish(&sockets->api->tokens);
}

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "act/lease.h"
#include "api/listen.h"
#include "api/server.h"
#include "base/file.h"
#include "base/log.h"
#include "base/names.h"
#include "config.h"
#include "daemon/archive.h"
#include "daemon/background.h"
#include "daemon/probes.h"
#include "daemon/settings.h"
#include "daemon/steps.h"

#define EXIT_USAGE 2

typedef struct Daemon {
    Settings settings;
    Guard guard;
    Server *local, *tcp;
    Path step_socket, probe_socket;
} Daemon;

/* The guard matters most when the machine is out of memory. Each of these needs privilege, and is optional. */
static void claim_resources(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");
    setpriority(PRIO_PROCESS, 0, -10);
    /* Under a finite limit, locking future pages would make allocations fail. */
    bool unlimited = setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0;
    mlockall(MCL_CURRENT | MCL_ONFAULT | (unlimited ? MCL_FUTURE : 0));
}

/* The lock is held until exit. On a private daemon's directory it also keeps systemd-tmpfiles away. */
static int lock_state_directory(const char *path, Error *error) {
    int fd = mkdir(path, 0700) < 0 && errno != EEXIST ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_set(error, -errno, "cannot use %.200s: %s", path, strerror(errno));
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        close(fd);
        return error_set(error, -EBUSY, "another daemon is already using %.200s", path);
    }
    return 0;
}

static int serve_tcp(Daemon *daemon, Error *error) {
    const char *address = daemon->settings.listen;
    int port = 0, fd = listen_tcp(address, &port, error);
    if (fd < 0 && daemon->settings.listen_required)
        return fd;
    if (fd < 0)
        log_line("%s; going on without TCP", error->text);
    else if ((daemon->tcp = server_create(&daemon->guard, fd, true)))
        log_line("listening on http://%.*s:%d/", (int)(strrchr(address, ':') - address), address, port);
    else
        return error_set(error, -EIO, "the HTTP server did not start");
    return 0;
}

static int serve(Daemon *daemon, Error *error) {
    const Settings *settings = &daemon->settings;
    int r = settings->listen ? serve_tcp(daemon, error) : 0;
    int fd = r < 0 ? r : listen_unix(settings->socket.text, SOCK_STREAM, error);
    if (fd < 0)
        return fd;
    if (!(daemon->local = server_create(&daemon->guard, fd, false)))
        return error_set(error, -EIO, "the HTTP server did not start");
    daemon->step_socket = path_format("%s" STEP_SOCKET_SUFFIX, settings->socket.text);
    fd = listen_unix(daemon->step_socket.text, SOCK_DGRAM, error);
    if (fd < 0 || steps_listen(&daemon->guard, fd) < 0)
        log_line("steps cannot be sent as datagrams: %s", fd < 0 ? error->text : "out of memory");
    daemon->probe_socket = path_format("%s" PROBE_SOCKET_SUFFIX, settings->socket.text);
    fd = listen_unix(daemon->probe_socket.text, SOCK_SEQPACKET, error);
    if (fd < 0 || probes_listen(&daemon->guard, fd) < 0)
        log_line("probes cannot connect: %s", fd < 0 ? error->text : "out of memory");
    return 0;
}

static int start_loop(Guard *guard) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    int r = sd_event_default(&guard->loop);
    if (r >= 0)
        r = sd_event_add_signal(guard->loop, NULL, SIGTERM, NULL, NULL);
    if (r >= 0)
        r = sd_event_add_signal(guard->loop, NULL, SIGINT, NULL, NULL);
    if (r >= 0)
        r = background_init(guard->loop);
    return r < 0 ? r : guard_start(guard);
}

static int run(Daemon *daemon, Error *error) {
    const Settings *settings = &daemon->settings;
    const char *state = settings->state_directory.text;
    int r = *state ? lock_state_directory(state, error) : 0;
    if (r < 0)
        return r;
    r = start_loop(&daemon->guard);
    if (r < 0)
        return error_set(error, r, "the event loop did not start: %s", strerror(-r));
    r = serve(daemon, error);
    if (r < 0)
        return r;
    claim_resources();
    if (!settings->dry_run && (r = lease_start()) < 0)
        log_line("no job will be throttled until the thawer starts: %s", strerror(-r));
    if (*state)
        archive_open(&daemon->guard, path_format("%s/" DATABASE_NAME, state).text);
    log_line("version " PACKAGE_VERSION " is ready on %s%s", settings->socket.text,
             settings->dry_run ? ", as a dry run" : "");
    log_never_wait();
    sd_notify(false, "READY=1");
    r = sd_event_loop(daemon->guard.loop);
    return r < 0 ? error_set(error, r, "the event loop failed: %s", strerror(-r)) : 0;
}

int main(int argc, char **argv) {
    if (argc == 1 && strcmp(argv[0], NAME_THAWER) == 0)
        return thawer_main();
    if (argc == 1 && strcmp(argv[0], NAME_SURVEYOR) == 0)
        return surveyor_main();
    static Daemon daemon;
    Error error;
    umask(077);
    int r = settings_parse(argc, argv, &daemon.settings, &error);
    if (r < 0)
        log_line("%s", error.text);
    if (r <= 0)
        return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;

    const Settings *settings = &daemon.settings;
    daemon.guard =
        (Guard){.dry_run = settings->dry_run, .private = settings->private, .idle_exit_s = settings->idle_exit_s};
    registry_init(&daemon.guard.registry, settings->reserve);
    r = run(&daemon, &error);
    if (r < 0)
        log_line("%s", error.text);
    if (daemon.local) {
        unlink(settings->socket.text);
        unlink(daemon.step_socket.text);
        unlink(daemon.probe_socket.text);
    }
    server_destroy(daemon.local);
    server_destroy(daemon.tcp);
    guard_finish(&daemon.guard);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

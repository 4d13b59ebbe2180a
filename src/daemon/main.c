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
#include "base/background.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/names.h"
#include "config.h"
#include "control/archive.h"
#include "control/listen.h"
#include "control/publish.h"
#include "control/restore.h"
#include "daemon/loop.h"
#include "daemon/reload.h"
#include "daemon/settings.h"
#include "daemon/sockets.h"
#include "diagnose/reader.h"
#include "gpu/helper.h"
#include "http/main.h"
#include "proc/features.h"

#define EXIT_USAGE 2
#define MAX_CLOCK_SPEED 100

typedef struct Daemon {
    Settings settings;
    Guard guard;
    Api api;
    Sockets sockets;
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

/* A private daemon inherits the limits of whichever shell started it, and outlives that shell. */
static void lift_inherited_limits(void) {
    static const int kinds[] = {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA};
    signal(SIGXFSZ, SIG_IGN); /* a write past a hard limit then fails, as on a full disk */
    struct rlimit limit;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (getrlimit(kinds[i], &limit) == 0)
            setrlimit(kinds[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* For tests that would otherwise only wait for a verdict. */
static void simulate_clock(void) {
    double speed = strtod(getenv("LEAKBRAKE_CLOCK_SPEED") ?: "1", NULL);
    if (!(speed > 1 && speed <= MAX_CLOCK_SPEED))
        return;
    clock_speed = speed;
    log_line("its clock runs %g times as fast as the real one, since LEAKBRAKE_CLOCK_SPEED is set", speed);
}

static void log_fallbacks(void) {
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++)
        if (!feature_is_there(feature))
            log_debug("%s is missing or ruled out, so its fallback is used", feature_name(feature));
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

static int start_loop(Api *api, const Settings *settings) {
    Guard *guard = api->guard;
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGHUP);
    sigaddset(&stops, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_DFL);
    int r = sd_event_default(&guard->loop);
    if (r >= 0)
        r = sd_event_add_signal(guard->loop, NULL, SIGTERM, NULL, NULL);
    if (r >= 0)
        r = sd_event_add_signal(guard->loop, NULL, SIGINT, NULL, NULL);
    if (r >= 0)
        r = reload_on_hangup(guard, settings);
    if (r >= 0)
        r = sd_event_set_watchdog(guard->loop, true);
    if (r >= 0)
        r = background_init(guard->loop);
    return r < 0 ? r : loop_start(api, settings->idle_exit_s);
}

static int run(Daemon *daemon, Error *error) {
    const Settings *settings = &daemon->settings;
    const char *state = settings->state_directory.text;
    const char *home = settings->private_directory.text;
    int r = *home || *state ? lock_state_directory(*home ? home : state, error) : 0;
    if (r < 0)
        return r;
    /* A user's daemons in several allocations or containers all read the same file. */
    if (*home && strcmp(home, state) != 0 && lock_state_directory(state, error) < 0) {
        log_line("%s, so the history is kept in %s", error->text, home);
        state = home;
    }
    r = start_loop(&daemon->api, settings);
    if (r < 0)
        return error_set(error, r, "the event loop did not start: %s", strerror(-r));
    claim_resources(); /* first, so that the HTTP process inherits the limits */
    r = sockets_open(&daemon->sockets, &daemon->api, settings, error);
    if (r < 0)
        return r;
    log_fallbacks();
    if (!settings->dry_run && (r = lease_start()) < 0)
        log_line("no job will be throttled until the thawer starts: %s", strerror(-r));
    Path database = path_format("%s/" DATABASE_NAME, state);
    restore_all(&daemon->guard, *state ? database.text : NULL, settings->socket.text);
    if (*home && path_of_home_history().text[0])
        archive_keep_at_home(&daemon->guard, path_of_home_history().text);
    log_line("version " PACKAGE_VERSION " is ready on %s%s", settings->socket.text,
             settings->dry_run ? ", as a dry run" : "");
    log_never_wait();
    sd_notify(false, "READY=1");
    r = sd_event_loop(daemon->guard.loop);
    return r < 0 ? error_set(error, r, "the event loop failed: %s", strerror(-r)) : 0;
}

static int check_config(const Settings *settings, const Config *config, Error *error) {
    const char *listen = settings->listen.text;
    if (config->unknown_account.text[0])
        return error_set(error, -EINVAL, "%s", config->unknown_account.text);
    if (*listen && strcasecmp(listen, "none") != 0 && listen_check(listen, config->listen_beyond_loopback, error) < 0)
        return error_set(error, -EINVAL, "%s: %s",
                         settings->listen_required ? "the command line" : config->listen_place.text, error->text);
    bool exists = file_exists_at(AT_FDCWD, settings->config.text);
    printf("%s%s; %zu adoption rules, %zu receivers\n", settings->config.text,
           exists ? " is valid" : " is absent, so the defaults hold", json_object_size(config->rules),
           json_array_size(config->receivers));
    return 0;
}

/* Returns 1 and the configuration if the daemon should run. */
static int configure(Settings *settings, Config **ret, Error *error) {
    int r = config_load(settings->config.text, settings->config_required, ret, error);
    if (r >= 0)
        r = settings_complete(settings, *ret, error);
    return r < 0 ? r : settings->checks_config ? check_config(settings, *ret, error) : 1;
}

int main(int argc, char **argv) {
    if (argc == 1 && strcmp(argv[0], NAME_THAWER) == 0)
        return thawer_main();
    if (argc == 1 && strcmp(argv[0], NAME_GPU_HELPER) == 0)
        return gpu_helper_main();
    if (argc == 1 && strcmp(argv[0], NAME_HTTP) == 0)
        return http_main();
    if (argc == 1 && strcmp(argv[0], NAME_READER) == 0)
        return reader_main();
    static Daemon daemon;
    Error error;
    umask(077);
    lift_inherited_limits();
    simulate_clock();
    int r = settings_parse(argc, argv, &daemon.settings, &error);
    if (r < 0)
        log_line("%s", error.text);
    if (r <= 0)
        return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;

    const Settings *settings = &daemon.settings;
    Config *config = NULL;
    r = configure(&daemon.settings, &config, &error);
    if (r > 0) {
        daemon.guard = (Guard){.dry_run = settings->dry_run, .private = settings->private};
        daemon.api = (Api){.guard = &daemon.guard};
        registry_init(&daemon.guard.registry);
        publish_start();
        reload_apply(&daemon.guard, settings, config);
        r = run(&daemon, &error);
        sd_notify(false, "STOPPING=1");
        sockets_close(&daemon.sockets);
        loop_finish(&daemon.guard);
    } else {
        config_destroy(&config);
    }
    if (r < 0)
        log_line("%s", error.text);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

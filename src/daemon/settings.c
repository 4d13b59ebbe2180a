#include "daemon/settings.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config.h"

#define DEFAULT_LISTEN "127.0.0.1:9740"
#define PRIVATE_IDLE_EXIT_S 60

static const char help[] =
    "Usage: leakbraked [OPTIONS]\n"
    "\n"
    "Watches the jobs that are registered with it. `leakbrake run` starts a private one when it needs to.\n"
    "\n"
    "  --socket PATH       the API's Unix socket (root: " SYSTEM_RUN_DIRECTORY "/" SOCKET_NAME ")\n"
    "  --listen ADDR:PORT  a read-only summary on loopback TCP, or 'none' (default " DEFAULT_LISTEN ")\n"
    "  --state-dir DIR     where jobs are kept (root: " SYSTEM_STATE_DIRECTORY "; with --socket: nowhere)\n"
    "  --reserve SIZE      free memory at which the machine guard acts (default 5%, from 64M to 1G)\n"
    "  --dry-run           decide and report, but touch no job\n"
    "  --private           be this user's private daemon (the default for users other than root)\n"
    "  --idle-exit TIME    leave after so long with no job and no caller (a private daemon: 60s)\n"
    "  --help, --version\n";

static int fill_defaults(Settings *settings, Error *error) {
    Path directory = {SYSTEM_RUN_DIRECTORY}, state = {SYSTEM_STATE_DIRECTORY};
    if (!settings->socket.text[0]) {
        settings->private = settings->private || geteuid() != 0;
        if (settings->private && path_private_directory(true, &directory, error) < 0)
            return -EPERM;
        if (!settings->private && mkdir(directory.text, 0755) == 0)
            chmod(directory.text, 0755);
        settings->socket = path_format("%s/" SOCKET_NAME, directory.text);
        if (!settings->state_directory.text[0])
            settings->state_directory = settings->private ? directory : state;
    }
    if (settings->idle_exit_s < 0)
        settings->idle_exit_s = settings->private ? PRIVATE_IDLE_EXIT_S : 0;
    if (!settings->listen && !settings->private)
        settings->listen = DEFAULT_LISTEN;
    if (settings->listen && strcmp(settings->listen, "none") == 0)
        settings->listen = NULL;
    return 1;
}

int settings_parse(int argc, char **argv, Settings *ret, Error *error) {
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'},    {"listen", required_argument, NULL, 'l'},
        {"state-dir", required_argument, NULL, 'd'}, {"reserve", required_argument, NULL, 'r'},
        {"idle-exit", required_argument, NULL, 'i'}, {"dry-run", no_argument, NULL, 'n'},
        {"private", no_argument, NULL, 'p'},         {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},         {0},
    };
    *ret = (Settings){.idle_exit_s = -1};
    for (int option; (option = getopt_long(argc, argv, ":hV", options, NULL)) >= 0;) {
        switch (option) {
        case 's':
            ret->socket = path_format("%s", optarg);
            break;
        case 'd':
            ret->state_directory = path_format("%s", optarg);
            break;
        case 'l':
            ret->listen = optarg;
            ret->listen_required = true;
            break;
        case 'r':
            if (size_parse(optarg, &ret->reserve, error) < 0)
                return error_set(error, -EINVAL, "--reserve: %s", error->text);
            break;
        case 'i':
            if (duration_parse(optarg, &ret->idle_exit_s, error) < 0)
                return error_set(error, -EINVAL, "--idle-exit: %s", error->text);
            break;
        case 'n':
            ret->dry_run = true;
            break;
        case 'p':
            ret->private = true;
            break;
        case 'h':
        case 'V':
            fputs(option == 'h' ? help : "leakbraked " PACKAGE_VERSION "\n", stdout);
            return 0;
        default:
            return error_set(error, -EINVAL, option == ':' ? "%.60s needs a value" : "unknown option %.60s; try --help",
                             argv[optind - 1]);
        }
    }
    if (optind < argc)
        return error_set(error, -EINVAL, "unexpected argument '%.60s'; try --help", argv[optind]);
    return fill_defaults(ret, error);
}

#include "daemon/settings.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config.h"
#include "proc/process.h"

#define PRIVATE_IDLE_EXIT_S 60

static const char help[] =
    "Usage: leakbraked [OPTIONS]\n"
    "\n"
    "Watches the jobs that are registered with it. `leakbrake run` starts a private one when it needs to.\n"
    "\n"
    "  --config FILE       the configuration, with the conf.d beside it (root: " CONFIG_DIRECTORY "/leakbrake.conf)\n"
    "  --check-config      check it, and exit\n"
    "  --socket PATH       the API's Unix socket (root: " SYSTEM_RUN_DIRECTORY "/" SOCKET_NAME ")\n"
    "  --listen ADDR:PORT  the dashboard and the API on loopback TCP, or 'none' (default " DEFAULT_LISTEN ")\n"
    "  --state-dir DIR     where jobs are kept (root: " SYSTEM_STATE_DIRECTORY "; with --socket: nowhere)\n"
    "  --reserve SIZE      free memory at which the machine guard acts (default 5%, from 64M to 1G)\n"
    "  --dry-run           decide and report, but touch no job\n"
    "  --private           be this user's private daemon (the default for users other than root)\n"
    "  --idle-exit TIME    leave after so long with no job and no caller (a private daemon: 60s; 0 for never)\n"
    "  --help, --version\n";

static int find_directories(Settings *settings, Error *error) {
    Path directory = {SYSTEM_RUN_DIRECTORY}, state = {SYSTEM_STATE_DIRECTORY};
    if (settings->private && path_private_directory(true, &directory, error) < 0)
        return -EPERM;
    if (settings->private)
        settings->private_directory = directory;
    if (!settings->private && mkdir(directory.text, 0755) == 0)
        chmod(directory.text, 0755);
    settings->socket = path_format("%s/" SOCKET_NAME, directory.text);
    if (!settings->state_directory.text[0])
        settings->state_directory = settings->private ? directory : state;
    return 0;
}

int settings_complete(Settings *settings, const Config *config, Error *error) {
    if (!settings->state_directory.text[0])
        settings->state_directory = config->state_dir;
    if (!settings->socket.text[0] && !settings->private)
        settings->socket = config->socket;
    if (!settings->socket.text[0] && !settings->checks_config && find_directories(settings, error) < 0)
        return -EPERM;
    if (settings->idle_exit_s < 0)
        settings->idle_exit_s = settings->private ? PRIVATE_IDLE_EXIT_S : 0;
    if (!settings->listen.text[0])
        settings->listen = config->listen.text[0] || settings->private ? config->listen : (Path){DEFAULT_LISTEN};
    settings->dry_run = settings->dry_run || config->dry_run;
    return 0;
}

/* A daemon on a socket of its own is not the system's or the user's, and does not read their files unasked. */
static int find_config(Settings *settings) {
    bool is_usual = !settings->socket.text[0];
    settings->private = settings->private || (is_usual && process_own_rights() != 0);
    settings->config_required = settings->config.text[0] != '\0';
    if (is_usual && !settings->config_required)
        settings->config = settings->private ? config_path_of_user() : config_path_of_system();
    return 1;
}

int settings_parse(int argc, char **argv, Settings *ret, Error *error) {
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'},    {"listen", required_argument, NULL, 'l'},
        {"state-dir", required_argument, NULL, 'd'}, {"reserve", required_argument, NULL, 'r'},
        {"idle-exit", required_argument, NULL, 'i'}, {"dry-run", no_argument, NULL, 'n'},
        {"private", no_argument, NULL, 'p'},         {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},         {"config", required_argument, NULL, 'c'},
        {"check-config", no_argument, NULL, 'k'},    {0},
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
            ret->listen = path_format("%s", optarg);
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
        case 'c':
            ret->config = path_format("%s", optarg);
            break;
        case 'k':
            ret->checks_config = true;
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
    return find_config(ret);
}

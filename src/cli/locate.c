#include "cli/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/names.h"
#include "config/configuration.h"

#define STARTUP_S 10.0
#define RESPAWN_S 1.0
#define MAX_LOG (1 << 20)

int detach(int keep_fd) {
    pid_t child = fork();
    if (child < 0)
        return -errno;
    if (child > 0) {
        waitpid(child, NULL, 0);
        return 1;
    }
    setsid();
    if (fork() != 0)
        _exit(0);
    file_close_from(STDERR_FILENO + 1, keep_fd);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        file_silence(fd);
    return 0;
}

static void exec_daemon(const char *directory, char *const *arguments) {
    Path log = path_format("%s/" LOG_NAME, directory), self = path_of_programs();
    struct stat status;
    bool large = stat(log.text, &status) == 0 && status.st_size > MAX_LOG;
    int fd = open(log.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (large ? O_TRUNC : 0), 0600);
    if (fd >= 0)
        dup2(fd, STDERR_FILENO);
    if (chdir("/") == 0) {
        execv(path_format("%s/" NAME_DAEMON, self.text).text, arguments);
        execvp(NAME_DAEMON, arguments);
    }
}

static int spawn_daemon(const char *directory, Error *error) {
    int report[2], failure = 0;
    if (pipe2(report, O_CLOEXEC) < 0)
        return error_set(error, -errno, "cannot start " NAME_DAEMON ": %s", strerror(errno));
    int r = detach(report[1]);
    if (r == 0) {
        exec_daemon(directory, (char *[]){NAME_DAEMON, "--private", NULL});
        failure = errno;
        _exit(write(report[1], &failure, sizeof failure) < 0);
    }
    close(report[1]);
    if (r < 0 || read(report[0], &failure, sizeof failure) < 0)
        failure = r < 0 ? -r : errno;
    close(report[0]);
    return failure ? error_set(error, -EIO, "cannot start " NAME_DAEMON ", from beside leakbrake or from PATH: %s",
                               strerror(failure))
                   : 0;
}

/* Of several daemons that start at once, one gets the directory's lock and the others leave. One that is on its way
 * out holds the lock too, which is why we try more than once. */
static int start_daemon(const char *directory, const char *socket, Error *error) {
    double start_s = clock_now_s(), spawned_s = -RESPAWN_S;
    for (; !path_is_listening(socket); clock_sleep(0.003)) {
        double waited_s = clock_now_s() - start_s;
        if (waited_s > STARTUP_S)
            return error_set(error, -ETIMEDOUT, NAME_DAEMON " did not start; see %.200s/" LOG_NAME, directory);
        if (waited_s < spawned_s + RESPAWN_S)
            continue;
        if (spawn_daemon(directory, error) < 0)
            return -EIO;
        spawned_s = 2 * waited_s;
    }
    return 0;
}

static bool keeps_history_elsewhere(void) {
    CLEANUP(config_destroy) Config *config = NULL;
    Error ignored;
    return access(path_of_home_history().text, F_OK) == 0 ||
           (config_load(config_path_of_user().text, false, &config, &ignored) >= 0 && config->state_dir.text[0]);
}

static int locate_private(Start start, Path *ret_socket, Error *error) {
    Path directory;
    if (path_private_directory(false, &directory, error) >= 0) { /* first, so that a home that hangs does not matter */
        *ret_socket = path_format("%s/" SOCKET_NAME, directory.text);
        if (path_is_listening(ret_socket->text))
            return 0;
    }
    if (start == START_FOR_HISTORY && keeps_history_elsewhere())
        start = START_ALWAYS;
    int r = path_private_directory(start == START_ALWAYS, &directory, error);
    if (r < 0 && (r != -ENOENT || start == START_ALWAYS))
        return r;
    if (r >= 0) {
        *ret_socket = path_format("%s/" SOCKET_NAME, directory.text);
        bool has_history = access(path_format("%s/" DATABASE_NAME, directory.text).text, F_OK) == 0;
        if (start == START_ALWAYS || (start == START_FOR_HISTORY && has_history))
            return start_daemon(directory.text, ret_socket->text, error);
    }
    return error_set(error, -ENOENT, "no daemon is running, so there are no jobs; start one with `leakbrake run`");
}

int locate_daemon(Start start, Path *ret_socket, Error *error) {
    const char *named = getenv("LEAKBRAKE_SOCKET");
    struct sockaddr_un address;
    if (named && *named) {
        *ret_socket = path_format("%s", named);
        if (path_to_address(named, &address, error) < 0)
            return -ENAMETOOLONG;
        return path_is_listening(named) ? 0
                                        : error_set(error, -ECONNREFUSED,
                                                    "no daemon listens on %.200s, which LEAKBRAKE_SOCKET names", named);
    }
    *ret_socket = path_format(SYSTEM_RUN_DIRECTORY "/" SOCKET_NAME);
    /* From inside a container, the system's daemon could not tell which processes we mean. */
    return path_listener(ret_socket->text) > 0 ? 0 : locate_private(start, ret_socket, error);
}

int locate_own_daemon(Path *ret_socket, Error *error) {
    Path directory;
    int r = path_private_directory(true, &directory, error);
    if (r < 0)
        return r;
    *ret_socket = path_format("%s/why-%d", directory.text, getpid());
    pid_t parent = getpid(), daemon = fork();
    if (daemon == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            file_silence(fd);
        if (getppid() == parent)
            exec_daemon(directory.text,
                        (char *[]){NAME_DAEMON, "--socket", ret_socket->text, "--listen", "none", "--dry-run", NULL});
        _exit(EXIT_FAILURE);
    }
    Path last = path_format("%s" PROBE_SOCKET_SUFFIX, ret_socket->text); /* of its sockets to be made */
    for (double end_s = clock_now_s() + STARTUP_S; access(last.text, F_OK) < 0 || !path_is_listening(ret_socket->text);
         clock_sleep(0.003))
        if (daemon < 0 || waitpid(daemon, NULL, WNOHANG) > 0 || clock_now_s() > end_s)
            return error_set(error, -EIO, NAME_DAEMON " did not start; see %.200s/" LOG_NAME, directory.text);
    return 0;
}

int locate_revive(const Path *socket, Error *error) {
    Path directory;
    if (path_private_directory(false, &directory, error) < 0 ||
        strcmp(socket->text, path_format("%s/" SOCKET_NAME, directory.text).text) != 0)
        return 0;
    return spawn_daemon(directory.text, error);
}

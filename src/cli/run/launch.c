#include "cli/run/launch.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "act/signals.h"
#include "base/file.h"
#include "base/names.h"
#include "cli/arguments.h"
#include "cli/client.h"
#include "proc/roots.h"

#define MAX_VARIABLES 32768

void launch_become_helper(const char *name, int keep_fd) {
    prctl(PR_SET_NAME, name);
    /* `pkill -f` must not take a helper for `run` or for the job. The arguments lie end to end from argv[0] on. */
    char chunk[4096];
    size_t length = 0;
    AUTO_CLOSE int fd = proc_open("self/cmdline");
    for (ssize_t got; fd >= 0 && (got = read(fd, chunk, sizeof chunk)) > 0;)
        length += (size_t)got;
    file_close(&fd);
    if (length > 0)
        strncpy(program_invocation_name, name, length - 1);
    file_close_from(STDIN_FILENO, keep_fd);
}

static _Noreturn void become_command(char **command, const Inheritance *inheritance, int start_socket) {
    static char variables[MAX_VARIABLES];
    ssize_t length = recv(start_socket, variables, sizeof variables - 1, 0);
    if (length <= 0)
        _exit(EXIT_WRONG_CALL); /* `run` died before it let us start */
    for (char *variable = variables; *variable; variable += strlen(variable) + 1)
        putenv(variable);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (inheritance->closed_fds >> fd & 1)
            close(fd);
    sigaction(SIGCHLD, &inheritance->child_action, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    execvp(command[0], command);
    int failure = errno;
    send(start_socket, &failure, sizeof failure, MSG_NOSIGNAL);
    _exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

typedef struct JobAddress {
    Path socket;
    char id[16];
} JobAddress;

void launch_name_job(const Launch *launch, const Path *socket, const char *job_id) {
    JobAddress address = {*socket, ""};
    snprintf(address.id, sizeof address.id, "%s", job_id);
    send(launch->reports, &address, sizeof address, MSG_NOSIGNAL | MSG_DONTWAIT);
}

json_t *launch_describe_exit(int status) {
    return WIFSIGNALED(status) ? json_pack("{s:i}", "signal", WTERMSIG(status))
                               : json_pack("{s:i}", "exit_code", WEXITSTATUS(status));
}

/* The latest that `run` has sent. Its id is empty if there is none. Leaving one unread would reset the connection. */
static JobAddress read_address(int reports) {
    JobAddress address = {0}, next;
    for (ssize_t length;
         (length = recv(reports, &next, sizeof next, MSG_DONTWAIT)) > 0 || (length < 0 && errno == ECONNRESET);)
        if (length == sizeof next)
            address = next;
    return address;
}

static void report_exit(int reports, int status) {
    JobAddress address = read_address(reports);
    if (send(reports, &status, sizeof status, MSG_NOSIGNAL) > 0 || !address.id[0])
        return;
    json_auto_t *body = launch_describe_exit(status);
    Error ignored;
    client_call(&address.socket, "POST", client_job_path(address.id, "/exited").text, body, NULL, &ignored);
}

static _Noreturn void keep(pid_t front, pid_t command, int reports) {
    bool front_is_stopped = false;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WUNTRACED | WCONTINUED)) > 0 || errno == EINTR;) {
        if (pid != command)
            continue;
        if (WIFEXITED(status) || WIFSIGNALED(status))
            report_exit(reports, status);
        else
            send(reports, &status, sizeof status, MSG_NOSIGNAL | MSG_DONTWAIT);
        /* `run` stops along with the command, and must go on even if only the command was continued. */
        if (front_is_stopped && !WIFSTOPPED(status) && getppid() == front)
            kill(front, SIGCONT);
        front_is_stopped = WIFSTOPPED(status) && WSTOPSIG(status) != SIGSTOP;
    }
    _exit(0);
}

static _Noreturn void become_keeper(char **command, const Inheritance *inheritance, int reports, int start_socket) {
    pid_t front = getppid();
    ProcessStat stat;
    bool has_job_control = process_peek(getpid(), &stat) >= 0 && !process_group_is_orphaned(&stat);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t pid = fork();
    if (pid == 0)
        become_command(command, inheritance, start_socket);
    /* The kernel hangs up a stopped group at the moment that it loses its last parent outside it. From a group of our
     * own we are such a parent, so neither the shell's exit nor the death of `run` can kill a throttled job. */
    if (has_job_control)
        setpgid(0, 0);
    pid_t reported = pid < 0 ? -errno : pid;
    launch_become_helper(NAME_KEEPER, reports);
    send(reports, &reported, sizeof reported, MSG_NOSIGNAL);
    keep(front, pid, reports);
}

int launch_prepare(char **command, const Inheritance *inheritance, Launch *ret, Error *error) {
    int reports[2] = {-1, -1}, start_socket[2] = {-1, -1};
    Launch launch = {.keeper = -1, .directory = -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, reports) == 0 &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, start_socket) == 0)
        launch.keeper = fork();
    if (launch.keeper == 0) {
        close(reports[0]);
        close(start_socket[0]);
        become_keeper(command, inheritance, reports[1], start_socket[1]);
    }
    launch.command = launch.keeper < 0 ? -errno : -ECHILD;
    launch.reports = reports[0];
    launch.start_socket = start_socket[0];
    file_close(&reports[1]);
    file_close(&start_socket[1]);
    if (launch.keeper > 0)
        recv(launch.reports, &launch.command, sizeof launch.command, 0);
    if (launch.command < 0) {
        launch_finish(&launch);
        return error_set(error, -EAGAIN, "cannot start a process: %s", strerror(-launch.command));
    }
    launch.directory = proc_open("%d", launch.command);
    *ret = launch;
    return 0;
}

int launch_release(Launch *launch, const char *const *variables) {
    char message[MAX_VARIABLES] = "";
    size_t length = 0;
    for (; *variables && length + strlen(*variables) + 2 < sizeof message; variables++)
        if (**variables)
            length += (size_t)snprintf(message + length, sizeof message - length, "%s", *variables) + 1;
    int failure = 0;
    if (send(launch->start_socket, message, length + 1, MSG_NOSIGNAL) > 0)
        recv(launch->start_socket, &failure, sizeof failure, 0); /* a successful exec closes the other end */
    file_close(&launch->start_socket);
    return failure;
}

void launch_signal(const Launch *launch, int signal) {
    if (launch->directory >= 0)
        signal_directory(launch->directory, signal);
    else
        kill(launch->command, signal);
}

void launch_finish(Launch *launch) {
    file_close(&launch->directory);
    file_close(&launch->reports);
    file_close(&launch->start_socket);
}

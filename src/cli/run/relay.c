#include "cli/run/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/names.h"
#include "proc/process.h"

#define SIGCHECK_PATIENCE_MS 1000

static sigset_t only(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

static _Noreturn void become_sigcheck(int fd) {
    launch_become_helper(NAME_SIGCHECK, fd);
    for (int signal; recv(fd, &signal, sizeof signal, 0) == sizeof signal;) {
        sigset_t set = only(signal);
        int answer = sigtimedwait(&set, NULL, &(struct timespec){0}) == signal ? signal : -signal;
        send(fd, &answer, sizeof answer, MSG_NOSIGNAL);
    }
    _exit(0);
}

int relay_init(Relay *relay, Error *error) {
    *relay = (Relay){.signals = -1, .sigcheck = -1};
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0) { /* or one of our sockets would take its place */
            relay->inheritance.closed_fds |= 1U << fd;
            file_silence(fd);
        }
    }
    static const int own_faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t all;
    sigfillset(&all);
    for (size_t i = 0; i < COUNT_OF(own_faults); i++)
        sigdelset(&all, own_faults[i]);
    sigprocmask(SIG_BLOCK, &all, &relay->inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &relay->inheritance.child_action);
    relay->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (relay->signals < 0)
        return error_set(error, -errno, "cannot take signals: %s", strerror(errno));

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return 0;
    relay->sigcheck_pid = fork();
    if (relay->sigcheck_pid == 0)
        become_sigcheck(pair[1]);
    close(pair[1]);
    relay->sigcheck = pair[0];
    return 0;
}

void relay_finish(Relay *relay) {
    file_close(&relay->signals);
    file_close(&relay->sigcheck);
    if (relay->sigcheck_pid > 0 && kill(relay->sigcheck_pid, SIGKILL) == 0)
        waitpid(relay->sigcheck_pid, NULL, 0);
    relay->sigcheck_pid = 0;
}

static bool sigcheck_has(const Relay *relay, int signal) {
    int answer = 0;
    if (send(relay->sigcheck, &signal, sizeof signal, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return false;
    while (abs(answer) != signal) /* an answer that came too late is skipped */
        if (poll(&(struct pollfd){.fd = relay->sigcheck, .events = POLLIN}, 1, SIGCHECK_PATIENCE_MS) <= 0 ||
            recv(relay->sigcheck, &answer, sizeof answer, 0) <= 0)
            return false;
    return answer > 0;
}

/* systemd signals a unit's cgroup, which holds lb-sigcheck but not a job that has a scope of its own. */
static bool is_from_systemd(const struct signalfd_siginfo *info) {
    ProcessStat sender;
    return info->ssi_pid > 0 && process_peek((pid_t)info->ssi_pid, &sender) >= 0 && strcmp(sender.name, "systemd") == 0;
}

int relay_next(Relay *relay, const Launch *launch, bool paused) {
    struct signalfd_siginfo info;
    if (read(relay->signals, &info, sizeof info) != sizeof info)
        return 0;
    int signal = (int)info.ssi_signo;
    if (signal == SIGCHLD || (signal == SIGPIPE && (pid_t)info.ssi_pid == getpid()))
        return signal;
    bool to_group = sigcheck_has(relay, signal) && !is_from_systemd(&info);
    bool from_keeper = launch && (pid_t)info.ssi_pid == launch->keeper;
    if (launch && !from_keeper && !(paused && signal == SIGCONT) &&
        !(to_group && getpgid(launch->command) == getpgrp()))
        launch_signal(launch, signal);
    return signal;
}

void relay_suffer(int signal) {
    sigset_t set = only(signal);
    struct sigaction before;
    struct rlimit core;
    getrlimit(RLIMIT_CORE, &core);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, core.rlim_max});
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, &before);
    raise(signal);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    sigaction(signal, &before, NULL);
    setrlimit(RLIMIT_CORE, &core);
}

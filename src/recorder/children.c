#include "recorder/children.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "recorder/link.h"
#include "recorder/patch.h"

static struct {
    pid_t (*wait)(int *), (*waitpid)(pid_t, int *, int), (*wait4)(pid_t, int *, int, struct rusage *);
    int (*waitid)(idtype_t, id_t, siginfo_t *, int);
} real;

/* It may run in a signal's handler, so it takes no lock. The other signals are how programs end their children. */
static void report(pid_t pid, int signal) {
    if (signal != SIGKILL && signal != SIGSEGV && signal != SIGBUS && signal != SIGABRT && signal != SIGILL &&
        signal != SIGFPE)
        return;
    int saved_errno = errno;
    char text[80];
    snprintf(text, sizeof text, "{\"version\": 1, \"dead_child\": %d, \"signal\": %d}", pid, signal);
    link_send(text);
    errno = saved_errno;
}

static pid_t reaped(pid_t pid, const int *status) {
    if (pid > 0 && status && WIFSIGNALED(*status))
        report(pid, WTERMSIG(*status));
    return pid;
}

static pid_t hook_wait(int *status) {
    return reaped(real.wait(status), status);
}

static pid_t hook_waitpid(pid_t pid, int *status, int options) {
    return reaped(real.waitpid(pid, status, options), status);
}

static pid_t hook_wait4(pid_t pid, int *status, int options, struct rusage *usage) {
    return reaped(real.wait4(pid, status, options, usage), status);
}

static int hook_waitid(idtype_t type, id_t id, siginfo_t *child, int options) {
    int r = real.waitid(type, id, child, options);
    if (r == 0 && child && child->si_pid > 0 && (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED))
        report(child->si_pid, child->si_status);
    return r;
}

bool children_install(void) {
    static const Patch patches[] = {PATCH(wait), PATCH(waitpid), PATCH(wait4), PATCH(waitid)};
    return patch_all(patches, sizeof patches / sizeof *patches, NULL);
}

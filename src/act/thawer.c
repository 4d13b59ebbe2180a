#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "act/lease.h"
#include "act/signals.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/names.h"

typedef struct Lease {
    uint64_t job;
    int fd;
    bool cgroup;
    double expires_s; /* infinite once it has */
} Lease;

static Lease *leases;
static size_t lease_count;

/* Children first, so that no parent wakes to find its child stopped. An expired lease is kept: a daemon that hung
 * after sending it may yet stop the job, and then die. */
static void thaw_expired(double now_s) {
    for (size_t i = lease_count; i-- > 0;) {
        if (leases[i].expires_s > now_s)
            continue;
        if (leases[i].cgroup)
            file_write_at(leases[i].fd, "cgroup.freeze", "0");
        else
            signal_directory(leases[i].fd, SIGCONT);
        leases[i].expires_s = INFINITY;
    }
}

static void apply(const LeaseMessage *content, const int *fds, size_t count) {
    double expires_s = clock_now_s() + LEASE_S;
    size_t kept = 0;
    for (size_t i = 0; i < lease_count; i++) {
        Lease lease = leases[i];
        if (lease.job == content->job)
            lease.expires_s = expires_s;
        if (lease.job == content->job && content->verb == LEASE_END)
            close(lease.fd);
        else
            leases[kept++] = lease;
    }
    lease_count = kept;
    leases = must(reallocarray(leases, lease_count + count + 1, sizeof *leases));
    for (size_t i = 0; i < count; i++)
        leases[lease_count++] = (Lease){content->job, fds[i], content->verb == LEASE_CGROUP, expires_s};
}

/* False once the daemon is gone. */
static bool receive(void) {
    LeaseMessage content;
    int fds[LEASE_MAX_FDS];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof fds)];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){&content, sizeof content},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t length = recvmsg(STDIN_FILENO, &message, 0);
    if (length != sizeof content)
        return length < 0 && errno == EINTR;
    size_t count = message.msg_controllen > 0 ? (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    memcpy(fds, control.space + CMSG_LEN(0), count * sizeof(int));
    apply(&content, fds, count);
    return true;
}

int thawer_main(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL); /* a service's stop sends TERM to us too, and we must go last */
    prctl(PR_SET_NAME, NAME_THAWER);
    file_silence(STDOUT_FILENO);
    file_silence(STDERR_FILENO);
    for (bool alive = true; alive;) {
        double next_s = INFINITY;
        for (size_t i = 0; i < lease_count; i++)
            next_s = fmin(next_s, leases[i].expires_s);
        int timeout_ms = isinf(next_s) ? -1 : (int)ceil(1000 * fmax(next_s - clock_now_s(), 0));
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) > 0)
            alive = receive();
        else
            thaw_expired(clock_now_s());
    }
    thaw_expired(INFINITY);
    return 0;
}

#include "act/lease.h"

#include <assert.h>
#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/names.h"

static int thawer_socket = -1;

int lease_start(void) {
    if (thawer_socket >= 0)
        return 0;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        ; /* thawers are the daemon's only children */
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pair[1], STDIN_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID); /* out of reach of a kill of the daemon's group */
    pid_t pid;
    int r = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, (char *[]){NAME_THAWER, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(pair[1]);
    thawer_socket = pair[0];
    if (r != 0)
        file_close(&thawer_socket);
    return -r;
}

int lease_send(uint64_t job, LeaseVerb verb, const int *fds, size_t count) {
    assert(count <= LEASE_MOST_FDS);
    LeaseMessage content = {.job = job, .verb = verb};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(LEASE_MOST_FDS * sizeof(int))];
    } control = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&content, sizeof content}, .msg_iovlen = 1};
    if (count > 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.space + CMSG_LEN(0), fds, count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }
    int r = lease_start();
    if (r >= 0 && sendmsg(thawer_socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        r = -errno;
    if (r == -EPIPE || r == -ECONNRESET)
        file_close(&thawer_socket); /* the next call starts another */
    return r;
}

#include "act/lease.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/names.h"
#include "base/spawn.h"

static int thawer_socket = -1;

int lease_start(void) {
    static pid_t thawer;
    if (thawer_socket >= 0)
        return 0;
    if (thawer > 0)
        waitpid(thawer, NULL, WNOHANG);
    thawer = spawn_helper(NAME_THAWER, &thawer_socket);
    return thawer < 0 ? thawer : 0;
}

int lease_send(uint64_t job, LeaseVerb verb, const int *fds, size_t count) {
    assert(count <= LEASE_MAX_FDS);
    LeaseMessage content = {.job = job, .verb = verb};
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(LEASE_MAX_FDS * sizeof(int))];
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

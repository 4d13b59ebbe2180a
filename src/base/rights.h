/* The control message that passes one descriptor over a Unix socket. It is inline, since the recorder links to none of
 * our code. */
#pragma once

#include <string.h>
#include <sys/socket.h>

typedef union Rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} Rights;

static inline void rights_init(Rights *rights, int fd) {
    memset(rights, 0, sizeof *rights);
    rights->header =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(rights->space + CMSG_LEN(0), &fd, sizeof fd);
}

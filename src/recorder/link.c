#include "recorder/link.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/rights.h"
#include "recorder/table.h"

/* Out of the way of programs that count on getting the lowest numbers. */
#define FIRST_FD 200

static struct sockaddr_un daemon_address = {.sun_family = AF_UNIX};
static int fd = -1;
static struct stat identity;
static unsigned generation;
static bool is_temporary, was_refused;

void link_set_path(const char *path, bool is_of_attach) {
    snprintf(daemon_address.sun_path, sizeof daemon_address.sun_path, "%s", path);
    is_temporary = is_of_attach;
    was_refused = false;
}

const char *link_path(void) {
    return daemon_address.sun_path;
}

bool link_is_of_attach(void) {
    return is_temporary;
}

/* It is in /tmp, where anybody can take the name once it is free. */
bool link_is_withdrawn(void) {
    struct stat status;
    return is_temporary && (was_refused || lstat(daemon_address.sun_path, &status) < 0 || !S_ISSOCK(status.st_mode) ||
                            status.st_uid != geteuid());
}

bool link_is_open(void) {
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) < 0 || status.st_ino != identity.st_ino || status.st_dev != identity.st_dev))
        fd = -1;
    return fd >= 0;
}

void link_close(void) {
    if (link_is_open())
        close(fd);
    fd = -1;
}

unsigned link_generation(void) {
    return generation;
}

static bool send_with(const char *text, int passed) {
    Rights rights;
    rights_init(&rights, passed);
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)text, strlen(text)},
                             .msg_iovlen = 1,
                             .msg_control = passed >= 0 ? &rights : NULL,
                             .msg_controllen = passed >= 0 ? sizeof rights : 0};
    return link_is_open() && sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

bool link_send(const char *text) {
    return send_with(text, -1);
}

int link_move_aside(int low) {
    int high = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, FIRST_FD);
    if (high < 0)
        return low;
    close(low);
    return high;
}

bool link_connect(const char *greeting) {
    /* No number is taken, even for a moment, while there is nobody to connect to. */
    int first = access(daemon_address.sun_path, F_OK) < 0
                    ? -1
                    : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (first < 0)
        return false;
    fd = link_move_aside(first);
    fstat(fd, &identity);
    /* Under gVisor, nothing else tells the daemon who we are. */
    struct sockaddr_un own = {.sun_family = AF_UNIX};
    snprintf(own.sun_path + 1, sizeof own.sun_path - 1, "leakbrake-probe-%d", getpid());
    (void)!bind(fd, (struct sockaddr *)&own, sizeof own);
    if (connect(fd, (struct sockaddr *)&daemon_address, sizeof daemon_address) < 0) {
        was_refused = errno == ECONNREFUSED;
        link_close();
        return false;
    }
    generation++;
    int table = table_share();
    send_with(greeting, table);
    if (table >= 0)
        close(table);
    return true;
}

size_t link_receive(char *buffer, size_t size) {
    ssize_t length = link_is_open() ? recv(fd, buffer, size - 1, MSG_DONTWAIT) : -1;
    if (length == 0 || (length < 0 && errno != EAGAIN))
        link_close();
    if (length <= 0)
        return 0;
    buffer[length] = '\0';
    return (size_t)length;
}

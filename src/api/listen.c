#include "api/listen.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/units.h"

typedef union Address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
} Address;

static int bind_socket(const Address *address, socklen_t size, int type, const char *name, Error *error) {
    int fd = socket(address->any.sa_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int option = type == SOCK_DGRAM ? SO_PASSCRED : SO_REUSEADDR;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, option, &(int){1}, sizeof(int)) < 0 || bind(fd, &address->any, size) < 0 ||
        (type != SOCK_DGRAM && listen(fd, SOMAXCONN) < 0)) {
        int r = error_set(error, -errno, "cannot listen on %.200s: %s", name, strerror(errno));
        file_close(&fd);
        return r;
    }
    return fd;
}

int listen_unix(const char *path, int type, Error *error) {
    Address address;
    struct stat status;
    int r = path_to_address(path, &address.local, error);
    if (r < 0)
        return r;
    if (path_is_listening(path))
        return error_set(error, -EADDRINUSE, "another daemon is already listening on %.200s", path);
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
    mode_t mask = umask(0111);
    r = bind_socket(&address, sizeof address.local, type, path, error);
    umask(mask);
    return r;
}

/* `ret_port` is what follows the host: empty, or a colon and more. */
static bool parse_loopback(const char *text, Address *ret, const char **ret_port) {
    char host[64];
    size_t length = *text == '[' ? strcspn(text, "]") + (strchr(text, ']') != NULL) : strcspn(text, ":");
    snprintf(host, sizeof host, "%.*s", (int)length, text);
    *ret_port = text + length;
    if (strcmp(host, "[::1]") == 0) {
        ret->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
        return true;
    }
    ret->v4 = (struct sockaddr_in){.sin_family = AF_INET};
    return inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, &ret->v4.sin_addr) == 1 &&
           ntohl(ret->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool listen_is_loopback(const char *host) {
    Address address;
    const char *port;
    return parse_loopback(host, &address, &port);
}

int listen_tcp(const char *text, int *ret_port, Error *error) {
    Address address;
    const char *rest;
    int64_t port;
    if (!parse_loopback(text, &address, &rest) || *rest != ':' || integer_parse(rest + 1, 0, 65535, &port, error) < 0)
        return error_set(error, -EINVAL, "--listen: '%.60s' is not a loopback address and port, like 127.0.0.1:9740",
                         text);
    address.v4.sin_port = htons((uint16_t)port); /* both families keep the port in this place */
    socklen_t size = sizeof address.v6;
    int fd = bind_socket(&address, size, SOCK_STREAM, text, error);
    if (fd >= 0 && getsockname(fd, &address.any, &size) == 0)
        *ret_port = ntohs(address.v4.sin_port);
    return fd;
}

#include "control/listen.h"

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
static bool parse_host(const char *text, Address *ret, const char **ret_port) {
    char host[64];
    bool is_v6 = *text == '[' && strchr(text, ']');
    size_t length = strcspn(text + is_v6, is_v6 ? "]" : ":");
    snprintf(host, sizeof host, "%.*s", (int)length, text + is_v6);
    *ret_port = text + length + (is_v6 ? 2 : 0);
    *ret = (Address){.v6 = {.sin6_family = is_v6 ? AF_INET6 : AF_INET}};
    return is_v6 ? inet_pton(AF_INET6, host, &ret->v6.sin6_addr) == 1
                 : inet_pton(AF_INET, strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, &ret->v4.sin_addr) == 1;
}

static bool is_loopback(const Address *address) {
    return address->any.sa_family == AF_INET6 ? IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr)
                                              : ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool listen_is_loopback(const char *host) {
    Address address;
    const char *port;
    return parse_host(host, &address, &port) && is_loopback(&address);
}

bool listen_is_address(const char *host) {
    Address address;
    const char *port;
    return parse_host(host, &address, &port);
}

static int parse_address(const char *text, bool beyond_loopback, Address *ret, Error *error) {
    const char *rest;
    int64_t port;
    if (!parse_host(text, ret, &rest) || *rest != ':' || integer_parse(rest + 1, 0, 65535, &port, error) < 0)
        return error_set(error, -EINVAL, "listen: '%.60s' is not an address and port, like 127.0.0.1:9740", text);
    if (!is_loopback(ret) && !beyond_loopback)
        return error_set(error, -EINVAL,
                         "listen: '%.60s' is not a loopback address, and other machines would see the jobs; "
                         "if that is meant, set listen_beyond_loopback = yes under [daemon]",
                         text);
    ret->v4.sin_port = htons((uint16_t)port); /* both families keep the port in this place */
    return 0;
}

int listen_check(const char *text, bool beyond_loopback, Error *error) {
    return parse_address(text, beyond_loopback, &(Address){0}, error);
}

int listen_tcp(const char *text, bool beyond_loopback, Error *error) {
    Address address;
    int r = parse_address(text, beyond_loopback, &address, error);
    return r < 0 ? r : bind_socket(&address, sizeof address.v6, SOCK_STREAM, text, error);
}

Path listen_url(int fd) {
    Address address = {0};
    char host[INET6_ADDRSTRLEN] = "";
    getsockname(fd, &address.any, &(socklen_t){sizeof address});
    bool is_v6 = address.any.sa_family == AF_INET6;
    inet_ntop(address.any.sa_family, is_v6 ? (void *)&address.v6.sin6_addr : (void *)&address.v4.sin_addr, host,
              sizeof host);
    const char *reachable = strcmp(host, "0.0.0.0") == 0 ? "127.0.0.1" : strcmp(host, "::") == 0 ? "::1" : host;
    return path_format(is_v6 ? "http://[%s]:%d/" : "http://%s:%d/", reachable, ntohs(address.v4.sin_port));
}

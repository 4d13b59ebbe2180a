/* The daemon's sockets. Each call returns a descriptor or a negative errno. */
#pragma once

#include "base/error.h"
#include "base/paths.h"

/* Replaces a socket that nothing listens on. `type` is as for socket(2). Anybody may connect. */
int listen_unix(const char *path, int type, Error *error);

/* "127.0.0.1:9740", "localhost:9740" or "[::1]:9740". Port 0 picks a free one. */
int listen_tcp(const char *address, bool beyond_loopback, Error *error);
int listen_check(const char *address, bool beyond_loopback, Error *error);

/* "http://127.0.0.1:9740/", of a TCP socket. */
Path listen_url(int fd);

/* Whether a Host header, or an address with a port, names this machine's loopback interface. */
bool listen_is_loopback(const char *host);

/* Whether it is an address in numbers, which no web page can pass off as its own name. */
bool listen_is_address(const char *host);

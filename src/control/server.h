/* Accepts connections, learns from the kernel who is calling, and hands them to the HTTP process. */
#pragma once

#include "control/access.h"

typedef struct Server Server;

/* Starts the HTTP process. NULL on failure. */
Server *server_create(Api *api);
void server_destroy(Server *server);

/* Takes over a listening socket. There may be one of each kind. */
int server_listen(Server *server, int fd, bool is_tcp);

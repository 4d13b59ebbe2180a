/* HTTP on one listening socket, driven by the guard's event loop. No call in it blocks. */
#pragma once

#include "control/access.h"

typedef struct Server Server;

/* Takes over `fd`. NULL on failure. */
Server *server_create(Api *api, int fd, bool is_tcp);
void server_destroy(Server *server);

/* What the daemon listens on: sockets that systemd hands over, or else its own. */
#pragma once

#include "control/server.h"
#include "daemon/settings.h"

typedef struct Sockets {
    Api *api;
    const Settings *settings;
    Server *server;
    Path created[3]; /* to be removed at the end */
} Sockets;

int sockets_open(Sockets *sockets, Api *api, const Settings *settings, Error *error);
void sockets_close(Sockets *sockets);

/* The connections that the daemon has handed over, and the request in progress on each. */
#pragma once

#include "base/channel.h"

int clients_start(Channel *channel);

/* Readable when a client needs serving. */
int clients_fd(void);

/* Does what can be done without waiting. Returns the milliseconds after which to call it again, or -1. */
int clients_serve(void);

/* Takes over `fd`, which is -1 for most messages. */
void clients_take_message(const Message *message, int fd);

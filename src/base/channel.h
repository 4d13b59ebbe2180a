/* Messages of any size between the daemon and a helper, over a SOCK_SEQPACKET socket. No call waits. */
#pragma once

#include "base/macros.h"

typedef struct Message {
    uint32_t type;
    uint64_t id;
    int64_t number;
    const char *data; /* of a received one: followed by a NUL, and valid until the next is received */
    size_t size;
} Message;

typedef struct Channel Channel;

/* Takes over `fd`. A peer that sends more than `max_size` bytes in a message has broken the protocol. */
Channel *channel_create(int fd, size_t max_size);
void channel_destroy(Channel **channel);

int channel_fd(const Channel *channel);

/* Copies the message. What the socket does not take at once is queued. */
void channel_send(Channel *channel, Message message);

/* The same, with a copy of a descriptor. Fails if no copy can be made. */
int channel_send_fd(Channel *channel, Message message, int fd);

/* Call it when the socket is writable and there is a backlog. */
void channel_flush(Channel *channel);
size_t channel_backlog_bytes(const Channel *channel);

/* Returns 1 with a message, 0 if none is whole yet, and a negative errno if the peer has gone or broken the protocol.
 * `*ret_fd` is the descriptor that came with it, or -1. If `ret_fd` is NULL, the kernel drops descriptors. */
int channel_receive(Channel *channel, Message *ret, int *ret_fd);

#include "base/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/rights.h"

/* A packet must fit the socket's buffer, so a longer message goes in several. */
#define MAX_PACKET_DATA (32 << 10)

typedef struct Header {
    uint32_t type, is_last;
    uint64_t id;
    int64_t number;
} Header;

typedef struct Packet {
    struct Packet *next;
    int fd;
    size_t size;
    Header header;
    char data[];
} Packet;

struct Channel {
    int fd;
    Packet *first, *last;
    size_t backlog_bytes;
    char *received; /* the message so far */
    size_t received_size, max_size;
};

Channel *channel_create(int fd, size_t max_size) {
    Channel *channel = must(malloc(sizeof *channel));
    *channel = (Channel){.fd = fd, .max_size = max_size};
    return channel;
}

static void drop_first(Channel *channel) {
    Packet *packet = channel->first;
    channel->first = packet->next;
    channel->backlog_bytes -= sizeof *packet + packet->size;
    file_close(&packet->fd);
    free(packet);
}

void channel_destroy(Channel **channel) {
    if (!*channel)
        return;
    while ((*channel)->first)
        drop_first(*channel);
    file_close(&(*channel)->fd);
    free((*channel)->received);
    free(*channel);
    *channel = NULL;
}

int channel_fd(const Channel *channel) {
    return channel->fd;
}

size_t channel_backlog_bytes(const Channel *channel) {
    return channel->backlog_bytes;
}

void channel_flush(Channel *channel) {
    for (Packet *packet; (packet = channel->first); drop_first(channel)) {
        struct iovec parts[] = {{&packet->header, sizeof packet->header}, {packet->data, packet->size}};
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
        Rights rights;
        if (packet->fd >= 0) {
            rights_init(&rights, packet->fd);
            message.msg_control = &rights;
            message.msg_controllen = sizeof rights;
        }
        /* If the peer has gone, the next receive tells. */
        if (sendmsg(channel->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
            return;
    }
}

static void queue(Channel *channel, Message message, int fd) {
    size_t done = 0;
    do {
        size_t size = message.size - done < MAX_PACKET_DATA ? message.size - done : MAX_PACKET_DATA;
        bool is_last = done + size == message.size;
        Packet *packet = must(malloc(sizeof *packet + size));
        *packet = (Packet){NULL, is_last ? fd : -1, size, {message.type, is_last, message.id, message.number}};
        if (size > 0)
            memcpy(packet->data, message.data + done, size);
        *(channel->first ? &channel->last->next : &channel->first) = packet;
        channel->last = packet;
        channel->backlog_bytes += sizeof *packet + size;
        done += size;
    } while (done < message.size);
    channel_flush(channel);
}

void channel_send(Channel *channel, Message message) {
    queue(channel, message, -1);
}

int channel_send_fd(Channel *channel, Message message, int fd) {
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    queue(channel, message, copy);
    return 0;
}

int channel_receive(Channel *channel, Message *ret, int *ret_fd) {
    static char data[MAX_PACKET_DATA];
    Header header;
    Rights rights;
    struct iovec parts[] = {{&header, sizeof header}, {data, sizeof data}};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = COUNT_OF(parts),
                             .msg_control = ret_fd ? &rights : NULL,
                             .msg_controllen = ret_fd ? sizeof rights : 0};
    if (ret_fd)
        *ret_fd = -1;
    ssize_t length = recvmsg(channel->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length <= 0)
        return length == 0 ? -EPIPE : errno == EAGAIN ? 0 : -errno;
    if (ret_fd && message.msg_controllen >= CMSG_LEN(sizeof(int)) && rights.header.cmsg_type == SCM_RIGHTS)
        memcpy(ret_fd, rights.space + CMSG_LEN(0), sizeof(int));
    size_t size = (size_t)length - sizeof header, whole = channel->received_size + size;
    if ((size_t)length < sizeof header || (message.msg_flags & MSG_TRUNC) || whole > channel->max_size)
        return -EPROTO;
    channel->received = must(realloc(channel->received, whole + 1));
    memcpy(channel->received + channel->received_size, data, size);
    channel->received[whole] = '\0';
    channel->received_size = header.is_last ? 0 : whole;
    *ret = (Message){header.type, header.id, header.number, channel->received, whole};
    return header.is_last != 0;
}

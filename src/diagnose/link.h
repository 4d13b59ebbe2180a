/* The connection from the probe in one Python process. */
#pragma once

#include <sys/socket.h>
#include <systemd/sd-event.h>

#include "diagnose/message.h"

typedef struct ProbeLink ProbeLink;

typedef struct LinkHandlers {
    /* Asked before each message is parsed. False closes the link. */
    bool (*may_speak)(void *context);
    void (*on_message)(ProbeLink *link, ProbeMessage *message, void *context); /* it may take parts of the message */
    /* It must destroy the link. */
    void (*on_close)(ProbeLink *link, void *context);
} LinkHandlers;

typedef struct Question {
    double seconds;
    double rate_per_s, grown_bytes; /* of the probe's own process */
    double room_bytes;              /* of the job's host memory */
    bool is_about_gpu;
    const json_t *measured; /* what the recorder found, or NULL */
} Question;

/* Returns a connection, or a negative errno. With `trusts_peer`, a probe may say its own PID where the kernel does not.
 */
int link_accept(sd_event_source *listener, bool trusts_peer, struct ucred *ret_peer);

/* Whether a descriptor that was passed to us is a connection like those. */
bool link_check_passed(int fd, struct ucred *ret_peer);

/* Closing a stranger's descriptor may block, so it is done in the background, and only a few are taken at a time. */
void link_close_stray(int fd);
bool link_has_room_for_strays(void);

/* Takes over `fd`. NULL on failure. */
ProbeLink *link_create(sd_event *loop, int fd, pid_t pid, const LinkHandlers *handlers, void *context);
void link_destroy(ProbeLink *link);

int link_ask(const ProbeLink *link, const Question *question);

/* Has it give its freed heap back to the system. */
int link_trim(const ProbeLink *link);

/* Has it search for the variables that hold most. */
int link_ask_holders(const ProbeLink *link);

/* What it has passed or said so far. */
typedef struct LinkFacts {
    bool is_native, is_table_only;
    int table; /* a sealed memfd of the table's size, or -1 */
    ino_t table_inode;
    double freed_heap_bytes, own_bytes;
    double gpu_failures; /* on all of its devices */
} LinkFacts;

const LinkFacts *link_facts(const ProbeLink *link);

/* Its process at the last look at which that had memory. The link only keeps it. */
typedef struct LinkProcess {
    double anonymous_bytes, footprint_bytes;
    bool has_left;
} LinkProcess;

LinkProcess *link_process(ProbeLink *link);

pid_t link_pid(const ProbeLink *link);

/* As it last reported them. */
uint64_t link_signal_handlers(const ProbeLink *link);
const FrameworkGpu *link_gpus(const ProbeLink *link, size_t *ret_count);

/* A confined process that the daemon keeps running. If it exits, stops answering or breaks the protocol, it is killed
 * and started again. */
#pragma once

#include <systemd/sd-event.h>

#include "base/channel.h"

typedef struct HelperKind {
    const char *name;   /* argv[0], by which main() knows it */
    size_t max_message; /* from it */
    uint32_t ping_type; /* of a message that it must answer with any other */
    /* Returns a negative errno if the message breaks the protocol. */
    int (*on_message)(const Message *message, void *context);
    /* It is pinged only while this is true, so that an idle daemon never wakes. */
    bool (*has_work)(void *context);
    /* Its channel is about to be destroyed. */
    void (*on_gone)(void *context);
} HelperKind;

typedef struct Helper Helper;

/* `kind` must outlast it. NULL on failure. */
Helper *helper_create(sd_event *loop, const HelperKind *kind, void *context);
void helper_destroy(Helper *helper);

/* NULL while there is no process. */
Channel *helper_channel(const Helper *helper);

/* Whether there is a process, and it keeps up with what it is sent. */
bool helper_is_ready(const Helper *helper);

/* Notices on their way. Each receiver has a queue of its own, and one lb-deliver process at work on it, so a dead one
 * holds up neither the others nor the caller. */
#pragma once

#include <sys/types.h>

#include "record/receiver.h"

#define OUTBOX_POLL_S 0.1

typedef struct Route {
    json_t *receiver, *queue;
    json_t *in_flight; /* the sender's notice, or NULL */
    pid_t sender;      /* 0 if there is none */
    int socket;
    size_t failures;
    Error last_failure; /* empty if the last notice arrived */
} Route;

/* All zero at the start. */
typedef struct Outbox {
    Route *routes;
    size_t count;
} Outbox;

/* What is queued for a receiver that stays is kept. */
void outbox_set_receivers(Outbox *outbox, const json_t *receivers);
void outbox_post(Outbox *outbox, json_t *notice);

/* Never waits. Returns whether to call again after OUTBOX_POLL_S. Failures are logged. */
bool outbox_tend(Outbox *outbox);

/* Ends the senders, and gives back all that has not been delivered, for each receiver. No address is in it. */
json_t *outbox_take_undelivered(Outbox *outbox);

/* Queues those again, for the receivers that are still there. */
void outbox_post_undelivered(Outbox *outbox, const json_t *undelivered);

/* What is still queued is handed to senders that outlive us. */
void outbox_finish(Outbox *outbox);

/* For each receiver: its label, how many notices wait or have failed, and the last failure. */
json_t *outbox_view(const Outbox *outbox);

/* The requests on one connection, one at a time: rights, quota, body, waits and the reply. */
#pragma once

#include "base/channel.h"
#include "control/access.h"

typedef struct Exchange Exchange;

/* Its messages go to `channel`, with this id. */
Exchange *exchange_create(Api *api, const Caller *caller, Channel *channel, uint64_t id);
void exchange_destroy(Exchange *exchange);

/* Returns -EPROTO for a message that an honest HTTP process would not send. */
int exchange_take_message(Exchange *exchange, const Message *message);

/* Of its latest request. */
bool exchange_has_shown_token(const Exchange *exchange);
double exchange_started_s(const Exchange *exchange);

/* For each job that has changed. */
void exchanges_wake_for_job(const Job *job);

/* After every event, so that those who wait for anything else go on. */
void exchanges_wake(void);

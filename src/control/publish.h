/* Sends what has happened to the log or journal, the event streams, and the administrator's receivers. */
#pragma once

#include "guard/registry.h"
#include "notify/outbox.h"

void publish_start(void);
void publish_finish(void);

/* Never waits. Returns when to call it again if nothing happens, which may be infinite. */
double publish_changes(Registry *registry);

/* An earlier daemon has published all that the job, or the machine if it is NULL, has so far. */
void publish_skip(Registry *registry, Job *job);

/* At a stop: waits a moment for the notices that are on their way, and stores those that do not arrive. A service's
 * child processes do not outlive it. */
void publish_deliver_rest(void);

/* At the start: queues what the last daemon stored. */
void publish_send_stored(void);

/* The latest events and alerts, for event streams: an array of {id, owner, type, data}. */
const json_t *publish_feed(void);
json_int_t publish_last_id(void);

/* Since the daemon started. Dry runs do not count. */
uint64_t publish_action_count(Action action);

Outbox *publish_outbox(void);

/* Sends what has happened to the log or journal, the event streams, and the administrator's receivers. */
#pragma once

#include "guard/registry.h"
#include "notify/outbox.h"

void publish_start(void);
void publish_finish(void);

/* What is new in a job that has changed. */
void publish_job(Job *job);

/* Before a job is destroyed. */
void publish_release(Job *job);

/* The machine's alerts, and what is on its way out. Never waits. Returns when to call it again, which may be infinite.
 */
double publish_tend(const Registry *registry);

/* For what has been read from the store, and so was published before. */
void publish_skip_job(Job *job);
void publish_skip_machine(const Registry *registry);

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

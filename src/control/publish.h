/* Takes what has happened to the jobs out to the log or journal, the event streams, and the administrator's receivers.
 */
#pragma once

#include "guard/guard.h"

void news_start(Guard *guard);
void news_finish(Guard *guard);

/* Never waits. It sets `due_s` of the guard's news. */
void news_publish(Guard *guard);

/* An earlier daemon has told all that the job, or the machine if it is NULL, has so far. */
void news_skip(Guard *guard, Job *job);

/* At a stop: waits a moment for the notices that are on their way, and stores those that do not arrive. A service's
 * couriers do not outlive it. */
void news_deliver_rest(Guard *guard);

/* At the start: queues what the last daemon stored. */
void news_send_stored(Guard *guard);

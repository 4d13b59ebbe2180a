/* When a job's tables are read for what holds its memory: now and then, at each new peak, and as it ends. */
#pragma once

#include "diagnose/held.h"
#include "diagnose/link.h"
#include "guard/job.h"

void top_start(Job *job);
void top_finish(Job *job);

/* At each look, also when no process is left. */
void top_update(Job *job);

/* Has the tables read now. A request is open until that is done, or has failed. */
void top_request(Job *job);
bool top_is_requested(const Job *job);

bool top_is_reading(const Job *job);

/* Release it with breakdown_destroy. A job of which nothing was recorded has only a total. */
Breakdown *top_at(const Job *job, Moment at);

/* The job may be dying, so what it holds now stays its end for a while. */
void top_keep_end(Job *job);

void top_take_message(Job *job, ProbeLink *link, const ProbeMessage *message);

/* The reader's answer. */
void top_take_held(Job *job, int64_t number, const Held *held);

/* Call them while the link is in the job's list. */
void top_add_probe(Job *job, ProbeLink *link);
void top_forget_probe(Job *job, ProbeLink *link);

/* How soon the job must be looked at again for its sake. It may be infinite. */
double top_poll_s(const Job *job);

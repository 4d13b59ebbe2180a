/* Which variables hold a job's memory, whether or not that grows. */
#pragma once

#include "diagnose/link.h"
#include "guard/job.h"

void holders_start(Job *job);
void holders_finish(Job *job);

/* Has the probe of the largest process search for them, if the job can spare that. */
void holders_ask(Job *job);
bool holders_are_awaited(const Job *job);

/* At each look. */
void holders_update(Job *job);

void holders_take_message(Job *job, ProbeMessage *message);

/* Gives each site the holder that a search has found for its line, if one has. The job need not be live. */
void holders_name(const Job *job, Breakdown *breakdown);

/* Adds the variables themselves, if they have just been found. */
void holders_list(const Job *job, Breakdown *breakdown);

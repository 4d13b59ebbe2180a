/* One look at one live job: measure, decide, enforce. Only the loop's rounds take it. */
#pragma once

#include "guard/guard.h"

void look_start(Job *job);
void look_finish(Job *job);

/* Has the next round look at the job, whatever its owner's budget. */
void look_request(Job *job);
bool look_is_requested(const Job *job);

/* False if its last process has gone, and the caller should retire it. */
bool look_at_job(Guard *guard, Job *job);

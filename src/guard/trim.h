/* Has a job's processes give freed heap back to the system. Enforcement never waits for it. */
#pragma once

#include "base/error.h"
#include "diagnose/link.h"
#include "guard/job.h"

void trim_start(Job *job);
void trim_finish(Job *job);

/* At each look: asks if the job nears its cap, and much of what it holds is freed heap. */
void trim_update(Job *job);

/* At the owner's request. */
int trim_request(Job *job, Error *error);

bool trim_is_open(const Job *job);

/* By the last one. NAN if no process answered. */
double trim_returned_bytes(const Job *job);

void trim_take_answer(Job *job, const ProbeLink *link);

/* Call it before a link is destroyed. */
void trim_forget_probe(Job *job, const ProbeLink *link);

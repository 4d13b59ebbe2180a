/* Turns what a job's probes and tables say has gone wrong into incidents, and tells the owner of those that it
 * survives. */
#pragma once

#include "diagnose/held.h"
#include "diagnose/link.h"
#include "guard/guard.h"

void incidents_start(Guard *guard, Job *job);
void incidents_finish(Job *job);

void incidents_take_message(Job *job, const ProbeLink *link, const ProbeMessage *message);
void incidents_take_shortages(Job *job, const Held *held);

/* At each look, and before its live part goes. */
void incidents_update(Job *job, bool has_ended);

/* When a job's probe is asked for the cause, and what becomes of its answer. */
#pragma once

#include "guard/guard.h"

/* Asks if the job has an alarm or is running short. Returns whether an answer about its leak is worth waiting for. */
bool inquiry_update(Job *job);

/* For `leakbrake why`. Does nothing if there is no probe to ask, or one is being asked. */
void inquiry_ask(Job *job);

/* Shows the owner the latest finding, now that there is an alarm or an action for it to explain. */
void inquiry_publish(Job *job);

void inquiry_take_answer(Probe *probe, const json_t *message);

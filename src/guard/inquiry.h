/* When a job's probe is asked for the cause, and what becomes of its answer. */
#pragma once

#include "diagnose/link.h"
#include "guard/job.h"

void inquiry_start(Job *job);
void inquiry_finish(Job *job);

/* Asks if the job has an alarm or is running short. Returns whether an answer about its leak is worth waiting for. */
bool inquiry_update(Job *job);

/* For `leakbrake why`. Does nothing if there is no probe to ask, or one is being asked. */
void inquiry_ask(Job *job);

/* Shows the owner the latest finding, now that there is an alarm or an action for it to explain. */
void inquiry_publish(Job *job);

void inquiry_take_answer(Job *job, const ProbeLink *link, const Answer *answer);

/* Whether an answer is awaited. */
bool inquiry_is_open(const Job *job);

/* A probe has connected, or soon will, so the owner need not be warned that there is none. */
void inquiry_expect_probes(Job *job);

/* Call it before a link is destroyed. */
void inquiry_forget_probe(Job *job, const ProbeLink *link);

/* Growth is about to be judged afresh, so the next leak is asked about too. */
void inquiry_begin_segment(Job *job);

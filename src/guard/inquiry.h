/* When a job's cause is looked into: first in the recorder's tables, and then by its probe. */
#pragma once

#include "diagnose/link.h"
#include "diagnose/table.h"
#include "guard/guard.h"

void inquiry_start(Job *job);
void inquiry_finish(Job *job);

/* Begins one if the job has an alarm or is running short. Returns whether an answer about its leak is worth waiting
 * for. */
bool inquiry_update(Job *job);

/* For `leakbrake why`. Does nothing if there is nobody to ask, or an inquiry is open. */
void inquiry_ask(Job *job);

/* Shows the owner the latest finding, if there is an alarm for it to explain. */
void inquiry_publish(Job *job);

/* The same before an action at a limit. If there is no finding, the tables are read now. */
void inquiry_explain_action(Job *job);

/* The reader's answer. */
void inquiry_take_growth(Job *job, const TableGrowth *growth);

void inquiry_take_message(Job *job, const ProbeLink *link, const ProbeMessage *message);

/* Whether an answer is awaited; whether that is the reader's, which takes milliseconds; and whether the probe has said
 * that it is at work. */
bool inquiry_is_open(const Job *job);
bool inquiry_is_reading(const Job *job);
bool inquiry_is_searching(const Job *job);

/* A probe will soon connect, so the owner need not be warned that there is none. */
void inquiry_expect_probes(Job *job);

/* Call it when a link has been added. */
void inquiry_add_probe(Job *job);

/* Tells the owner, once, why a process has no recorder. An empty reason is ignored. */
void inquiry_note_no_recorder(Job *job, const char *reason);

/* Call it before a link is destroyed. */
void inquiry_forget_probe(Job *job, const ProbeLink *link);

/* Growth is about to be judged afresh, so the next leak is asked about too. */
void inquiry_begin_segment(Job *job);

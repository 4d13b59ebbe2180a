/* Carries out the ladder's decisions, and sets when a job is next looked at. */
#pragma once

#include "guard/guard.h"

/* Runs the held part of a throttle's slice or of a confirmation. True while there is nothing to measure. */
bool enforce_keeps_holding(Job *job, double now_s);

/* Asks the ladder about the latest reading. */
void enforce_policy(Guard *guard, Job *job);

/* The same, for a reading that a scan has just verified. */
void enforce_after_scan(Guard *guard, Job *job);

/* Records a decision, and carries it out unless it is the policy's and this is a dry run. */
void enforce_decision(Guard *guard, Job *job, Decision decision, int term_signal);

/* Reports processes that the kernel's OOM killer took. */
void enforce_note_kernel_kills(Guard *guard, Job *job, bool alive);

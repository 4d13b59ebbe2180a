/* Carries out the ladder's decisions, and sets when a job is next looked at. */
#pragma once

#include "guard/explain.h"
#include "guard/guard.h"

void enforce_start(Job *job);
void enforce_finish(Job *job);

/* Runs the held part of a throttle's slice or of a confirmation. True while there is nothing to measure. */
bool enforce_keeps_holding(Job *job, double now_s);

/* Asks the ladder about the latest reading. */
void enforce_policy(Guard *guard, Job *job);

/* The same, for a reading that a scan has just verified. */
void enforce_after_scan(Guard *guard, Job *job);

/* Records a decision, and carries it out unless it is the policy's and this is a dry run. */
void enforce_decision(Job *job, Decision decision, int term_signal);

/* While it is set, the job is the cause of a shortage. NULL takes it back. */
void enforce_set_blame(Job *job, const Blame *blame);

/* The kernel has killed one of its processes at its hard limit, and the rest must follow. */
void enforce_hard_limit(Job *job);

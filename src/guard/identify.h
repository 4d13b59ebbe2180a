/* Tells the ranks of a distributed job by the environment that their launcher gave them. */
#pragma once

#include "guard/guard.h"

/* Starts reading the environments of members that are new. That can block, so it is done beside the loop. */
void identify_members(Guard *guard, Job *job);

/* Sums each rank's processes, for one sample. */
void identify_sample_ranks(Job *job, double t);

/* Adds up a job's memory over time, and what it has asked for. */
#pragma once

#include "guard/job.h"

/* Counts the latest reading for that long. What a job inside another one holds is taken off the outer one's totals. */
void usage_add(Job *job, double seconds);

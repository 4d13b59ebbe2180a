/* What the table needs that cannot be done inside malloc. One thread at a time calls these. */
#pragma once

#include <stdint.h>

/* Names the callers' libraries, measures how much of each large block is resident, and drops what has gone unseen. */
void upkeep_samples(void);

/* Notes the size of malloc's heap now and then. Returns how much of it is free, or -1 if it has not looked. */
double upkeep_heap(double now_s);

/* How many allocations have failed. */
uint32_t upkeep_failures(void);

/* What the table needs that is too slow for each sample. One thread at a time calls these. */
#pragma once

#include <stdint.h>

#include <stdbool.h>
#include <stdint.h>

void upkeep_start(void);

/* Measures how much of each large block is resident, and drops what has gone unseen. Only a thread of our own may take
 * the linker's lock, to name the callers' libraries, and is sure to come back to a block that is still being filled. */
void upkeep_samples(bool has_thread);

/* Notes the size of malloc's heap now and then. Returns how much of it is free, or -1 if it has not looked. */
double upkeep_heap(void);

/* How many allocations have failed. */
uint32_t upkeep_failures(void);

/* Of a block, from a sample of its pages. It adds its system calls to `calls`. */
float upkeep_resident_bytes(uintptr_t address, double size, int *calls);

/* One allocation can fill a container before anybody has looked, and the kernel then kills leakbrake with the job. So
 * its line goes into the termination message at once, before its pages are touched. */
#pragma once

#include <stdint.h>

void large_requests_start(void);

/* With the table's lock. */
void large_requests_note(double bytes, const char *file, uint32_t line);

/* How a helper process gives up the daemon's privileges. Failures are negative errno values. */
#pragma once

#include <stdint.h>

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* Keeps only the ambient capabilities in the mask, which are all that the service has. Call it first of all: the unit
 * forbids capset(), so it starts the program again as `helper_name`. */
int confine_ambient_capabilities(uint64_t kept, const char *helper_name);

/* The same, and also for a daemon that runs as root. */
int confine_capabilities(uint64_t kept, const char *helper_name);

/* From now on the process can only compute, and use the descriptors that it has or is sent. It cannot open a file, make
 * a socket, start a program or reach another process. */
int confine_to_descriptors(void);

/* For a helper that gets both. Between the two calls it opens what it needs. Each logs its own failure. */
int confine_begin(const char *helper_name);
void confine_end(const char *helper_name);

/* Fuzzers of the daemon's core. Each may change `text`, which ends with a NUL. */
#pragma once

#include <stddef.h>

void fuzz_control(char *text, size_t size);
void fuzz_restore(char *text, size_t size);
void fuzz_datagram(char *text, size_t size);

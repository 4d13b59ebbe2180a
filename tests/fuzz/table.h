#pragma once

#include <stddef.h>

void fuzz_table(char *text, size_t size);

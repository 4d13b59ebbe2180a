/* The functions that stand in for libc's, and tell the table what they make and free. */
#pragma once

#include <stdbool.h>

/* Once, after table_start. It cannot be undone. */
bool hooks_install(void);

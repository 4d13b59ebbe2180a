/* The cause of a failure, in words for the person who can mend it. */
#pragma once

#include "base/macros.h"

typedef struct Error {
    char text[512];
} Error;

/* Fills `error` and returns `code`, a negative errno. */
int error_set(Error *error, int code, const char *format, ...) PRINTF_LIKE(3);

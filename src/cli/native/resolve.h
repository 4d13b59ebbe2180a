/* Turns a native stack of the recorder's into functions, files and lines, with elfutils. */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "base/list.h"

/* It keeps the files that it has opened until the process ends. All zero at the start, apart from `main_pid`. */
typedef struct Resolver {
    pid_t main_pid; /* whose program can still be read after its file has been replaced */
    List files;
} Resolver;

/* An array of frames, the innermost first, from the first that is not the language's own library or an allocator. */
json_t *resolve_stack(Resolver *resolver, const char *stack);

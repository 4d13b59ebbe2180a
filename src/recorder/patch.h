/* Puts our functions in the place of libc's, or of a preloaded allocator's, in a process that is already running. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Patch {
    const char *name;
    void *hook;
    void **original;
} Patch;

/* For a file that has hook_NAME, and a struct `real` with a member NAME. */
#define PATCH(name)                                                                                                    \
    { #name, (void *)hook_##name, (void **)&real.name }

typedef struct AddressRange {
    uintptr_t start, end;
} AddressRange;

/* In the order given. It stops at the first that fails, but skips a function that nothing defines. `ret_definer` may be
 * NULL, and gets the extent of the library that defines the first. */
bool patch_all(const Patch *patches, size_t count, AddressRange *ret_definer);

/* The latest first. A pointer to a hook that the job has stored meanwhile goes on working. */
void patch_undo_all(void);

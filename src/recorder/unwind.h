/* The calling thread's native frames, for `run --native`. Their names are looked up outside the job. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/table_layout.h"

void unwind_start(void);
bool unwind_is_on(void);

/* The job is about to start a thread. */
void unwind_note_thread(void);

/* A stack as the unwinder found it. */
typedef struct Trace {
    int count;
    const void *callers[TABLE_FRAMES];
    const void *const *slots[TABLE_FRAMES]; /* where on the stack each of those is */
    struct TraceObject {
        uintptr_t base;
        const char *path;
        const uint8_t *build_id;
        size_t build_id_size;
    } objects[TABLE_FRAMES];
} Trace;

/* From `caller` outwards, as far as Python's own code. It takes the linker's lock, so the table's must not be held. */
void unwind_take(const void *caller, Trace *ret);

/* The rest need the table's lock. `position` is any address in the stack frame of the hook. */

/* The stack, if this thread was here before by the same way, and otherwise NULL. Unwinding takes microseconds. */
const TableStack *unwind_recall(const void *caller, const void *position);

/* Puts the names of its objects into the table. The result lasts while the lock is held. */
const TableStack *unwind_remember(Table *table, const Trace *trace, const void *caller, const void *position);

/* For a table that has been emptied. */
void unwind_forget(void);

/* The live samples of this process. Any thread may call these, also from inside malloc. None changes errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/table_layout.h"

/* The recorder has a few bytes of static TLS, since any other kind may allocate when it is first used. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define TABLE_FILTER_BITS 16

/* How many samples have each hash, so that most calls of free() need one load to know that theirs is none. */
extern __attribute__((visibility("hidden"))) uint8_t table_filter[1 << TABLE_FILTER_BITS];

static inline unsigned table_hash(uint64_t key) {
    return (unsigned)(key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_FILTER_BITS));
}

static inline bool table_may_have(uint64_t key) {
    return __atomic_load_n(&table_filter[table_hash(key)], __ATOMIC_RELAXED) != 0;
}

/* Of something that has a number, and no address. */
static inline uint64_t table_key(TableKind kind, uint32_t number) {
    return (uint64_t)kind << 56 | number;
}

/* Starts an empty table of this process's own. In a forked child, it takes the place of the parent's. */
bool table_start(double earlier_bytes);

/* Gives back the memory of one that is frozen. */
bool table_empty(void);

/* Moves the table into a new sealed memfd, and returns that, or -1. */
int table_share(void);

typedef struct NewSample {
    uint64_t key;
    TableKind kind;
    double amount;
    bool is_whole, is_zeroed;
    const void *caller;
} NewSample;

/* At the calling thread's place. It replaces a sample with the same key. */
void table_add(NewSample sample);
void table_remove(uint64_t key);

/* The calling thread has asked for this much, and not got it. */
void table_note_failure(double bytes, const void *caller);

/* It has mapped this much of a file system in memory, which has that size and that much free. */
void table_note_mapping(double bytes, double capacity, double free_bytes);

/* The line that made the block with this address in it. False if that block has no sample. */
bool table_find_line(uintptr_t address, const char **ret_file, uint32_t *ret_line);

/* Where the calling thread is, for a thread that it is about to start. That one then calls table_enter_thread. */
TablePlace table_take_place(void);
void table_enter_thread(const TablePlace *started_at, uint32_t thread_id);

/* What the calling thread makes from now on is not recorded. */
void table_mute_thread(void);

/* Keeps the table as it is now, through the interpreter's teardown. Nobody reads frames after this. */
void table_freeze(void);
bool table_is_frozen(void);

/* NULL if it is frozen, or if this thread may not have it: it is inside the table already, or of a child that has none
 * of its own. */
Table *table_lock(void);
void table_unlock(void);

/* With the lock held. */
void table_drop_sample(size_t slot);

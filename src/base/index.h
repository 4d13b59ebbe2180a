/* Finds structs by a key, in libc's balanced tree. An empty index is NULL. */
#pragma once

#include <search.h>

#include "base/macros.h"

typedef int IndexOrder(const void *left, const void *right);

static inline void index_add(void **index, void *item, IndexOrder *order) {
    must(tsearch(item, index, order));
}

static inline void index_remove(void **index, const void *item, IndexOrder *order) {
    tdelete(item, index, order);
}

/* `example` needs only the key. NULL if there is none. */
static inline void *index_find(void *const *index, const void *example, IndexOrder *order) {
    void *const *node = tfind(example, index, order);
    return node ? *node : NULL;
}

/* For structs whose first member is their key, a uint64_t. */
static inline int index_by_number(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* A growing array of pointers. The items keep their addresses. */
#pragma once

#include "base/macros.h"

/* All zero when it is empty. */
typedef struct List {
    void **items;
    size_t count;
} List;

/* The list must not change inside the loop. */
#define FOR_EACH_ITEM(Type, item, list)                                                                                \
    for (Type * item, *const *item##_at = (Type *const *)(list)->items;                                                \
         item##_at && item##_at != (Type *const *)(list)->items + (list)->count && (item = *item##_at, true);          \
         item##_at++)

void list_append(List *list, void *item);

/* Returns the item, and keeps the order of the rest. */
void *list_remove(List *list, size_t index);

/* Does nothing if the item is not there. */
void list_remove_item(List *list, const void *item);

/* NULL if it is empty. */
void *list_last(const List *list);

/* Frees the array, and not the items. */
void list_finish(List *list);

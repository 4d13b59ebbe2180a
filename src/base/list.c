#include "base/list.h"

#include <assert.h>
#include <string.h>

void list_append(List *list, void *item) {
    bool is_full = (list->count & (list->count - 1)) == 0; /* the capacity is the next power of two */
    if (is_full)
        list->items = must(reallocarray(list->items, list->count ? 2 * list->count : 1, sizeof *list->items));
    list->items[list->count++] = item;
}

void *list_remove(List *list, size_t index) {
    assert(index < list->count);
    void *item = list->items[index];
    memmove(list->items + index, list->items + index + 1, (--list->count - index) * sizeof *list->items);
    return item;
}

void list_remove_item(List *list, const void *item) {
    for (size_t i = list->count; i-- > 0;) {
        if (list->items[i] == item) {
            list_remove(list, i);
            return;
        }
    }
}

void *list_last(const List *list) {
    return list->count > 0 ? list->items[list->count - 1] : NULL;
}

void list_finish(List *list) {
    free(list->items);
    *list = (List){0};
}

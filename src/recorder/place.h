/* Turns the calling thread's frames into a place in the table. The caller holds the table's lock. */
#pragma once

#include <stddef.h>

#include "base/table_layout.h"

/* Files under these two directories are not the user's. */
void place_start(const char *standard_library, const char *probe);

/* For a table that has been emptied. */
void place_forget_names(void);

/* Fills in the lines and the package. */
void place_take_stack(Table *table, TablePlace *place);

/* 0 if there is no room for it. */
uint32_t place_add_name(Table *table, const char *text, size_t length);

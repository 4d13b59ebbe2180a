/* Takes single values out of a table, and trusts none. */
#pragma once

#include "base/macros.h"
#include "base/table_layout.h"

/* A mapping of this size is more often a reservation than memory, until its pages have been counted. */
#define TABLE_MIN_RESERVATION (4 * MIB)

typedef struct SourceLine {
    char file[1024];
    int line; /* 0 if there is none */
} SourceLine;

/* A finite amount of at least 0. */
double table_bounded(double amount);

void table_copy_name(char *target, size_t size, const Table *table, uint32_t name);
void table_copy_line(SourceLine *target, const Table *table, TableLine line);

/* The path of the native code that asked for the memory. */
void table_copy_library(char *target, size_t size, const Table *table, const TablePlace *place);

/* The name by which a user knows what made it, or NULL. It points into one of the two. */
const char *table_library_name(const char *package, const char *native_path);

/* For one that comes from the reader. */
void source_line_check(SourceLine *line);

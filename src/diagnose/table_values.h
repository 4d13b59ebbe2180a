/* Takes single values out of a table, and trusts none. */
#pragma once

#include "base/list.h"
#include "base/table_layout.h"

/* A mapping of this size is more often a reservation than memory, until its pages have been counted. */
#define TABLE_MIN_RESERVATION (4 * MIB)

typedef struct SourceLine {
    char file[1024];
    int line; /* 0 if there is none */
} SourceLine;

#define NATIVE_STACK_BYTES 1536

/* A site's native frames. The reader gives the stack, and guard/symbols puts the names in its place. */
typedef struct Native {
    char stack[NATIVE_STACK_BYTES]; /* a line for each run of frames in one object: "BUILD_ID:PATH\tOFFSET OFFSET" */
    char function[160];             /* the innermost, if no Python line leads to it */
    const List *frames;             /* of NativeFrame, or NULL */
} Native;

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
void native_check(Native *native);

/* The innermost `depth` frames. */
void table_copy_stack(Native *target, const Table *table, const TableStack *stack, size_t depth);
void table_copy_site_stack(Native *target, const Table *table, size_t site, size_t depth);

/* How many frames should tell sites apart. Memory that one function makes for very many callers would otherwise be in
 * pieces that are each too small to be listed. `amounts` has one for each site. */
size_t table_choose_depth(const Table *table, const double *amounts);

bool native_is_same(const Native *a, const Native *b);

#include "diagnose/table_values.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define MAX_AMOUNT 1e18
/* A depth will do if groups that each have the first share hold the second together. */
#define MIN_GROUP_SHARE (1.0 / 32)
#define MIN_GROUPED_SHARE 0.8
#define MIN_DEPTH 4
#define GROUP_SLOTS (2 * TABLE_SITES)

double table_bounded(double amount) {
    return amount > 0 ? fmin(amount, MAX_AMOUNT) : 0;
}

void table_copy_name(char *target, size_t size, const Table *table, uint32_t name) {
    size_t start = name < sizeof table->names ? name : 0, room = sizeof table->names - start;
    size_t length = name ? strnlen(table->names + start, room < size ? room : size - 1) : 0;
    length = length < size ? length : size - 1;
    memcpy(target, table->names + start, length);
    target[length] = '\0';
}

void table_copy_line(SourceLine *target, const Table *table, TableLine line) {
    table_copy_name(target->file, sizeof target->file, table, line.file);
    target->line = target->file[0] && line.line <= INT32_MAX ? (int)line.line : 0;
}

void table_copy_library(char *target, size_t size, const Table *table, const TablePlace *place) {
    table_copy_name(target, size, table, place->caller < TABLE_CALLERS ? table->callers[place->caller].library : 0);
}

/* The package that the user's line called says more than the C library's name, unless it only passes the call on. */
const char *table_library_name(const char *package, const char *native_path) {
    const char *file = basename(native_path);
    bool is_python = !*file || text_starts_with(file, "python") || text_starts_with(file, "libpython");
    return *package && strcmp(package, "ctypes") != 0 ? package : is_python ? NULL : file;
}

void source_line_check(SourceLine *line) {
    line->file[sizeof line->file - 1] = '\0';
    line->line = line->line > 0 && line->file[0] ? line->line : 0;
}

void native_check(Native *native) {
    native->stack[sizeof native->stack - 1] = native->function[0] = '\0';
    native->frames = NULL;
}

bool native_is_same(const Native *a, const Native *b) {
    return strcmp(a->stack, b->stack) == 0 && strcmp(a->function, b->function) == 0;
}

void table_copy_stack(Native *target, const Table *table, const TableStack *stack, size_t depth) {
    size_t length = 0;
    target->stack[0] = target->function[0] = '\0';
    for (size_t i = 0; i < depth && stack->frames[i].object; i++) {
        char name[600], part[sizeof name + 16];
        table_copy_name(name, sizeof name, table, stack->frames[i].object);
        for (char *at = name; (at = strpbrk(at, "\t\n"));)
            *at = '?';
        bool is_new = i == 0 || stack->frames[i].object != stack->frames[i - 1].object;
        size_t size = (size_t)snprintf(part, sizeof part, "%s%s%c%x", is_new && i > 0 ? "\n" : "", is_new ? name : "",
                                       is_new ? '\t' : ' ', stack->frames[i].offset);
        if (length + size >= sizeof target->stack)
            return;
        memcpy(target->stack + length, part, size + 1);
        length += size;
    }
}

void table_copy_site_stack(Native *target, const Table *table, size_t site, size_t depth) {
    table_copy_stack(target, table, &table->stacks[site], table->sites[site].place.stack_hash ? depth : 0);
}

/* Groups whose hashes collide count as one, which is rare enough for this choice. */
static bool is_grouped_at(const Table *table, const double *amounts, size_t depth) {
    double groups[GROUP_SLOTS] = {0}, total = 0, grouped = 0;
    for (size_t site = 0; site < TABLE_SITES; site++) {
        if (!table->sites[site].place.stack_hash || table->sites[site].place.lines[0].file || !(amounts[site] > 0))
            continue;
        uint64_t hash = 0;
        for (const TableFrame *frame = table->stacks[site].frames; frame < table->stacks[site].frames + depth; frame++)
            hash = (hash ^ hash >> 29 ^ ((uint64_t)frame->object << 32 | frame->offset)) * UINT64_C(0x9e3779b97f4a7c15);
        groups[(hash >> 40) % (size_t)GROUP_SLOTS] += amounts[site];
        total += amounts[site];
    }
    for (size_t i = 0; total > 0 && i < (size_t)GROUP_SLOTS; i++)
        grouped += groups[i] >= MIN_GROUP_SHARE * total ? groups[i] : 0;
    return grouped >= MIN_GROUPED_SHARE * total;
}

size_t table_choose_depth(const Table *table, const double *amounts) {
    for (size_t depth = TABLE_FRAMES; depth >= MIN_DEPTH; depth /= 2)
        if (is_grouped_at(table, amounts, depth))
            return depth;
    return TABLE_FRAMES;
}

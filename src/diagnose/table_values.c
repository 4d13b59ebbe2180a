#include "diagnose/table_values.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

#define MAX_AMOUNT 1e18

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

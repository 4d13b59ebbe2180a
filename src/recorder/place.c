#include "recorder/place.h"

#include <stdio.h>
#include <string.h>

#include "recorder/frames.h"

#define MAX_PATH 1024
#define MAX_FRAMES 512
#define FILE_CACHE_BITS 10
#define NAME_SLOTS 4096
#define MAX_NAME_PROBES 64

typedef struct File {
    uint64_t hash;
    uint32_t name; /* its path if it is the user's, and otherwise its package */
    bool is_users;
} File;

static char standard_library[MAX_PATH], probe[MAX_PATH];
static File files[1 << FILE_CACHE_BITS];
static uint32_t name_slots[NAME_SLOTS];
static bool has_names;

void place_start(const char *library_directory, const char *probe_directory) {
    snprintf(standard_library, sizeof standard_library, "%s/", library_directory);
    snprintf(probe, sizeof probe, "%s/", probe_directory);
}

void place_forget_names(void) {
    if (has_names) {
        memset(files, 0, sizeof files);
        memset(name_slots, 0, sizeof name_slots);
    }
    has_names = false;
}

uint32_t place_add_name(Table *table, const char *text, size_t length) {
    uint32_t hash = 0;
    has_names = true;
    for (size_t i = 0; i < length; i++)
        hash = hash * 31 + (uint8_t)text[i];
    for (uint32_t i = 0; i < MAX_NAME_PROBES && length > 0; i++) {
        uint32_t *slot = &name_slots[(hash + i) % NAME_SLOTS], start = table->name_bytes + 1;
        if (*slot && strncmp(table->names + *slot, text, length) == 0 && !table->names[*slot + length])
            return *slot;
        if (*slot)
            continue;
        if (start + length >= sizeof table->names)
            return 0;
        memcpy(table->names + start, text, length);
        table->name_bytes = start + (uint32_t)length;
        return *slot = start;
    }
    return 0;
}

static const char *after(const char *path, const char *directory) {
    return strncmp(path, directory, strlen(directory)) == 0 ? path + strlen(directory) : NULL;
}

/* The path from the name of its package on; empty for code of no package; NULL for the user's own. */
static const char *in_package(const char *path) {
    static const char *const homes[] = {"/site-packages/", "/dist-packages/"};
    for (size_t i = 0; i < sizeof homes / sizeof *homes; i++)
        if (strstr(path, homes[i]))
            return strstr(path, homes[i]) + strlen(homes[i]);
    if ((*path == '<' && strcmp(path, "<string>") != 0) || strstr(path, "__autograph_generated") ||
        after(path, probe) || strstr(path, "/leakbrake/_"))
        return "";
    return after(path, standard_library);
}

/* Not inlined, so that its buffer is on the stack only for a file that is new. */
__attribute__((noinline)) static File classify(Table *table, const Frame *frame, uint64_t hash) {
    char path[MAX_PATH];
    size_t length = frame_file(frame, path, sizeof path);
    const char *package = in_package(path);
    return (File){hash, place_add_name(table, package ?: path, package ? strcspn(package, "/.") : length), !package};
}

void place_take_stack(Table *table, TablePlace *place) {
    Frame frame = {0};
    for (int depth = 0, lines = 0; depth < MAX_FRAMES && lines < TABLE_LINES && frames_next(&frame); depth++) {
        uint64_t hash = frame_file_hash(&frame);
        File *file = &files[hash >> (64 - FILE_CACHE_BITS)];
        if (file->hash != hash)
            *file = classify(table, &frame, hash);
        if (file->is_users && file->name)
            place->lines[lines++] = (TableLine){file->name, frame_line(&frame)};
        else if (lines == 0 && file->name)
            place->package = file->name;
    }
}

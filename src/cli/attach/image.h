/* Another process's memory, and the programs and libraries in it. Their files are never opened: they may have been
 * replaced, or be in a container. */
#pragma once

#include "base/list.h"

typedef struct LoadedObject {
    char name[64]; /* of its file */
    uint64_t base, symbols, strings, gnu_hash, hash;
    uint64_t code_end;
} LoadedObject;

typedef struct Image {
    int memory;   /* it stays with the program that ran when it was opened, whatever the process does later */
    List objects; /* of LoadedObject, by address */
    List stacks;
    bool mentions_python, has_table;
} Image;

#define IMAGE_NONE ((Image){.memory = -1})

/* `directory` is the process's in /proc. If its map can be read but not its memory, the flags are set even so. Without
 * `is_whole`, only those are read. */
int image_open(int directory, bool is_whole, Image *ret);
void image_close(Image *image);

bool image_read(const Image *image, uint64_t address, void *bytes, size_t size);
bool image_write(const Image *image, uint64_t address, const void *bytes, size_t size);

/* The address of an exported symbol, or 0. */
uint64_t image_symbol(const Image *image, const LoadedObject *object, const char *name);

/* Whether that is on the main thread's stack, with room below it. The stack of a process that a thread has forked is an
 * ordinary mapping. */
bool image_is_on_stack(const Image *image, uint64_t address, bool is_forked);

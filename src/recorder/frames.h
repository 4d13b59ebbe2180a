/* Reads the calling thread's own Python frames, from inside malloc: it takes no lock, allocates nothing, and needs no
 * GIL, since a thread that is here cannot be changing its frames. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Frame {
    const char *at, *code, *filename;
} Frame;

/* `version` is like 312. It is tried on the calling frame, which must run `code` at `line`. If that fails, or the
 * version is not known, no frame is ever read. */
bool frames_start(int version, bool is_free_threaded, const void *code, int line);

/* Before Python frees its threads' states. */
void frames_stop(void);

/* Steps to the innermost frame if `frame` is all zero, and otherwise to its caller. False if there is none. */
bool frames_next(Frame *frame);

uint32_t frame_line(const Frame *frame);

/* Differs between file names, and takes no time for long ones. */
uint64_t frame_file_hash(const Frame *frame);

/* As the file system has it. What does not fit is cut off at the start. Returns the length. */
size_t frame_file(const Frame *frame, char *buffer, size_t size);

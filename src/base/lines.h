/* The lines of a text file: UTF-8 or UTF-16, with or without a byte-order mark, ended by LF, CRLF or CR. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

#define LINES_MAX_BYTES 65536

/* Zero but for `file` at the start. */
typedef struct Lines {
    FILE *file;
    size_t number;
    bool after_return;
    enum { ENCODING_UNSEEN, ENCODING_BYTES, ENCODING_UTF16_LE, ENCODING_UTF16_BE } encoding;
    uint16_t units[LINES_MAX_BYTES]; /* of a line of UTF-16 */
    char text[LINES_MAX_BYTES + 1];
} Lines;

/* Reads the next line into `text`. Returns 1, or 0 at the end. */
int lines_next(Lines *lines, Error *error);

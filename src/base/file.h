/* Descriptors, and the small text files of /proc and /sys. Failures are negative errno values. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/macros.h"

/* Closes `*fd` if it is open, and marks it closed. */
void file_close(int *fd);
void file_close_stream(FILE **stream);
void file_close_directory(DIR **directory);
#define AUTO_CLOSE CLEANUP(file_close)
#define AUTO_FCLOSE CLEANUP(file_close_stream)
#define AUTO_CLOSEDIR CLEANUP(file_close_directory)

int file_open_at(int directory, const char *name);
DIR *file_list_at(int directory, const char *name);
FILE *file_stream_at(int directory, const char *name);

/* Not access(2), which leaves our capabilities out of account. */
bool file_exists_at(int directory, const char *name);

/* Read from the start, at most `size` - 1 bytes, and end the text. They return its length. */
ssize_t file_reread(int fd, char *buffer, size_t size);
ssize_t file_read_at(int directory, const char *name, char *buffer, size_t size);

int file_write_at(int directory, const char *name, const char *text);

/* The number that the file holds: infinity for "max", NAN if it cannot be read. */
double file_number_at(int directory, const char *name);

/* What follows `key` on the line that starts with it, or NULL. The key includes its ':' or ' '. */
const char *file_field(const char *text, const char *key);
double file_field_number(const char *text, const char *key, double fallback);

/* Closes every descriptor from `first` on, but for `keep`. */
void file_close_from(int first, int keep);

/* Opens /dev/null in the place of `fd`. */
void file_silence(int fd);

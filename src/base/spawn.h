/* Starts a child with clean signals, in a session of its own: out of reach of a kill of our group. */
#pragma once

#include <sys/types.h>

/* The child gets `input` as its standard input, and `output` as its standard output and error unless that is -1.
 * Returns its PID, or a negative errno. */
pid_t spawn_program(const char *path, char *const *arguments, char *const *environment, int input, int output);

/* Starts this program again as the helper called `name`, with the other end of `ret_socket` as its standard input. */
pid_t spawn_helper(const char *name, int *ret_socket);

/* The socket to the daemon. The job may close it and reuse its number at any time, so it is checked before each use,
 * and never waited on. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The first message of a process that answers questions, and of one that only keeps a table. */
#define LINK_GREETING "{\"version\": 1, \"native\": true}"
#define LINK_GREETING_OF_TABLE "{\"version\": 1, \"table_only\": true}"

void link_set_path(const char *path, bool is_of_attach);
const char *link_path(void);
bool link_is_of_attach(void);

/* Whether whoever attached to us has gone. */
bool link_is_withdrawn(void);

/* Gives a descriptor of ours a high number, if there is one. `low` may be -1. */
int link_move_aside(int low);

/* Returns false if there is no daemon to be had just now. It passes the table, if there is one. */
bool link_connect(const char *greeting);
bool link_is_open(void);
void link_close(void);

/* It rises with each connection. */
unsigned link_generation(void);

bool link_send(const char *text);

/* Returns the length of a message, which it ends with a NUL, or 0 if there is none. */
size_t link_receive(char *buffer, size_t size);

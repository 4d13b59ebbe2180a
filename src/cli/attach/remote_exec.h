/* PEP 768: from 3.14 on, Python runs a script whose path is written into its memory. Nothing is stopped for that. */
#pragma once

#include "cli/attach/interpreter.h"

#define REMOTE_EXEC_FIRST_MINOR 14

/* Addresses in the main thread's state. All 0 if there is none, as in a program that embeds Python. */
typedef struct RemoteExec {
    uint64_t flag, script_path, eval_breaker;
    bool is_free_threaded;
} RemoteExec;

/* It fails if the job has switched this off, which then holds for every way of entering it. */
int remote_exec_find(const Interpreter *interpreter, RemoteExec *ret, Error *error);

/* -EAGAIN while another script is waiting. */
int remote_exec_ask(const Interpreter *interpreter, const RemoteExec *remote, const char *script, Error *error);

/* Takes the request back, unless it has been served. */
void remote_exec_cancel(const Interpreter *interpreter, const RemoteExec *remote, const char *script);

/* Has a running Python load the recorder, through ptrace. Its main thread is stopped for a few system calls. */
#pragma once

#include "cli/attach/interpreter.h"

/* No way of entering has been tested on another processor, so none is used there. */
#ifdef __x86_64__
#define INJECT_IS_POSSIBLE 1
#else
#define INJECT_IS_POSSIBLE 0
#endif

typedef struct Injection {
    const char *directory, *error_path; /* as the target sees them */
    double deadline_unix_s;             /* after it, the target loads nothing */
    bool in_thread;                     /* for a main thread that is asleep, and would run no pending call */
    bool may_stop_anywhere;             /* and not only in a system call */
} Injection;

/* -EAGAIN if this is a bad moment; other errors as of interpreter_open. */
int inject(const Process *process, const Interpreter *interpreter, const Injection *injection, Error *error);

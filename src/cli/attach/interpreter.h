/* The Python in another process, and whether it can be entered. */
#pragma once

#include "base/error.h"
#include "cli/attach/image.h"
#include "proc/process.h"

typedef struct Interpreter {
    Image image;
    const LoadedObject *python;
    int minor_version;
} Interpreter;

#define INTERPRETER_NONE ((Interpreter){.image = IMAGE_NONE})

/* -ENOEXEC if it has no Python, and -EACCES if root could enter it and we cannot. The error continues "process N". */
int interpreter_open(const Process *process, Interpreter *ret, Error *error);
void interpreter_close(Interpreter *interpreter);

/* Addresses, or 0. */
uint64_t interpreter_symbol(const Interpreter *interpreter, const char *name);
uint64_t interpreter_libc_symbol(const Interpreter *interpreter, const char *name);

/* A place for `size` bytes of code: the unused end of a page of Python's or glibc's. 0 if there is none. */
uint64_t interpreter_spare_code(const Interpreter *interpreter, size_t size);

/* Says why the kernel has refused us. Returns the same codes. */
int interpreter_explain_denial(Error *error);

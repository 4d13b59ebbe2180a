#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

int error_set(Error *error, int code, const char *format, ...) {
    Error filled; /* the old text may be among the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(filled.text, sizeof filled.text, format, arguments);
    va_end(arguments);
    *error = filled;
    return code;
}

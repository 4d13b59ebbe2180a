/* Starts the probe in a Python that is already running. */
#pragma once

#include "recorder/python.h"

/* With the GIL. It runs no bytecode, since a signal's handler could raise in that, and the job would never see it.
 * `functions` are the module's. A failure is left as the target of a symbolic link at `error_path`. */
void attach_start(PyObject *functions, const char *directory, const char *error_path);

/* Where the files are that get loaded into a job. A path is empty if they are not installed. */
#pragma once

#include "base/paths.h"

#define PROBE_RECORDER "recorder.so"
#define PROBE_SHIM "preload.so"

Path probe_directory(void);
Path probe_library(const char *name);

/* "PYTHONPATH=...", with which Python loads the probe, and "LD_PRELOAD=...", with which any program loads the recorder.
 * False if the variable cannot hold the path. */
bool probe_python_path(Path *ret_variable);
bool probe_preload(Path *ret_variable);

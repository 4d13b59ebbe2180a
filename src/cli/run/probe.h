#pragma once

#include "base/paths.h"

/* The PYTHONPATH=... that makes a job's Python load the probe. False if the probe is not installed. */
bool probe_python_path(Path *ret_variable);

/* The path of the probe's native part, which has the recorder. Empty if it is not installed. */
Path probe_library(void);

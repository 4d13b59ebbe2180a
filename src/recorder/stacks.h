/* Where each of the job's threads is, for the probe's Python. */
#pragma once

#include "recorder/python.h"

/* stacks(sys._current_frames) -> [(thread, [(code, line), ...]), ...], the innermost frame first.
 *
 * In C, so that the GIL is not given up while the frames are held. A function that returned meanwhile would leave its
 * variables with us, and a file among them would be flushed late. */
PyObject *stacks_take(PyObject *self, PyObject *arguments);

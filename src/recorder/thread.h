/* The probe's one thread. It has all signals blocked, and a Python state only while it calls the probe's Python. */
#pragma once

#include <stdbool.h>

#include "recorder/python.h"

/* The first four need the GIL. */

/* `tick` is called with the link's generation and a question or None, and returns the seconds until its next call. */
void thread_start(PyObject *tick);

/* For good, or until the next thread_start. */
void thread_finish(void);

/* A process whose only other thread is ours must fork as one with no threads. */
void thread_before_fork(void);
void thread_after_fork(void);

/* In a child, whoever forked it. */
void thread_forget(void);

/* Whether the probe's Python should give up what it is doing. It is asked the same question again later. */
bool thread_is_stopping(void);

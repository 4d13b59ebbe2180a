/* The probe's one thread. It has all signals blocked, and a Python state only while it calls the probe's Python. */
#pragma once

#include <stdbool.h>

#include "recorder/python.h"

/* All but the last two need the GIL. */

/* `tick` is called with the link's generation and a question or None, and returns the seconds until its next call. */
void thread_start(PyObject *tick);

/* For an attach: the thread first calls `boot_probe`, which returns the tick, or NULL if it has failed. It switches
 * everything off again when the link is withdrawn. */
void thread_boot(PyObject *(*boot_probe)(void));

/* Starts the thread after thread_boot, or if it is waiting for a safe point that a blocked main thread never reaches.
 * With a fork that many frames up, it waits until that has returned. */
void thread_wake(int distance_to_fork);

/* For good, or until the next thread_start. */
void thread_finish(void);

/* A process whose only other thread is ours must fork as one with no threads. */
void thread_before_fork(void);
void thread_after_fork(void);

bool thread_is_on(void);

/* After thread_boot, until there is a thread. */
bool thread_awaits_start(void);

/* Whether the probe's Python should give up what it is doing. It is asked the same question again later. */
bool thread_is_stopping(void);

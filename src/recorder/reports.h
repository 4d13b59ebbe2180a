/* Keeps the table up and the daemon told: from the probe's thread, or in a program without one, after a sample. */
#pragma once

#include <stdbool.h>

/* Connects if it must, and does what is due, or with `is_urgent` all of it. It returns at once if another thread is
 * at it. */
void reports_send(bool has_thread, bool is_urgent);

/* It makes no system call. */
bool reports_are_due(void);

/* Tries now, also if the last try was a moment ago. */
void reports_connect(void);

/* The daemon's last look may be half a second old, and its next will come after the teardown has begun. */
void reports_send_exit(void);

/* In a forked child. */
void reports_forget(void);

/* The process's anonymous memory, or 0. */
double reports_own_bytes(void);

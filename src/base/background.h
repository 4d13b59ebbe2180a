/* Work that may block or take long, kept off the guard loop. Each caller bounds how much it has in flight. */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

int background_init(sd_event *loop);

/* Runs `work` in a thread that has nothing else to do, then `done` in the loop. If it returns an error, neither runs.
 */
int background_run(void (*work)(void *), void (*done)(void *), void *context);

/* Waits up to `seconds` for what is in flight, and runs its `done`. Returns how much is left. */
unsigned background_drain(double seconds);

/* A thread that stays, and does its tasks in turn. It is for libproc2, which never frees a thread's buffers.
 * All zero at the start. */
typedef struct Lane {
    bool is_open;
    int tasks[2];
    unsigned threads, busy;
} Lane;

int background_run_in(Lane *lane, void (*work)(void *), void (*done)(void *), void *context);

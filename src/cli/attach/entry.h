/* The attempts to get the probe into one process. */
#pragma once

#include "cli/attach/remote_exec.h"
#include "cli/attach/staging.h"

typedef enum EntryState { ENTRY_OPEN, ENTRY_DONE, ENTRY_REFUSED, ENTRY_NO_PYTHON } EntryState;

typedef struct Entry {
    pid_t pid;
    uint64_t stack_address; /* with the PID, it stands for one program */
    EntryState state;
    int code; /* of the latest failure, and `reason` continues "process N" */
    Error reason;

    double start_s, due_s, deadline_unix_s;
    int requests, bad_moments;
    double requested_s;
    bool has_tried_thread;
    double switches, switches_s; /* its main thread's count of sleeps, and since when it has been that */
    Interpreter interpreter;
    RemoteExec remote;
    const Staging *staging;
} Entry;

Entry *entry_create(const Process *process, double delay_s);

/* Takes the next step, if one is due. `stagings` gets a new Staging if none of them serves. */
void entry_advance(Entry *entry, const Process *process, List *stagings);

/* Its probe has connected. */
void entry_succeed(Entry *entry);

/* Takes back what can be. Returns the time until which the process may still load our files. */
double entry_destroy(Entry *entry);

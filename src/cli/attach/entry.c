#include "cli/attach/entry.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/file.h"
#include "cli/attach/inject.h"

#define PATIENCE_S 20.0
/* For a state that may pass: a stop, a bad moment, a probe that is just switching itself off. */
#define RETRY_PATIENCE_S 3.0
#define RETRY_S 0.02
#define POLL_S 0.1
/* A stop in a system call is the safest, so the first tries take no other. */
#define CHOOSY_TRIES 10
/* Before 3.13, Python can overlook a pending call until the next one comes. */
#define MAX_REQUESTS 3
#define REQUEST_INTERVAL_S 1.6
#define ASLEEP_S 0.3
#define MAX_STAGINGS 64

Entry *entry_create(const Process *process, double delay_s) {
    Entry *entry = must(malloc(sizeof *entry));
    double start_s = clock_now_s() + delay_s;
    *entry = (Entry){.pid = process->pid,
                     .stack_address = process->stat.stack_address,
                     .start_s = start_s,
                     .due_s = start_s,
                     .deadline_unix_s = ceil(clock_unix_s() + delay_s + PATIENCE_S),
                     .interpreter = INTERPRETER_NONE};
    return entry;
}

static void settle(Entry *entry, EntryState state) {
    if (entry->staging)
        remote_exec_cancel(&entry->interpreter, &entry->remote, staging_script_path(entry->staging, entry->pid).text);
    interpreter_close(&entry->interpreter);
    entry->remote = (RemoteExec){0};
    entry->state = state;
}

void entry_succeed(Entry *entry) {
    settle(entry, ENTRY_DONE);
}

double entry_destroy(Entry *entry) {
    double busy_until_unix_s = entry->requests > 0 && entry->state != ENTRY_DONE ? entry->deadline_unix_s : 0;
    settle(entry, entry->state);
    free(entry);
    return busy_until_unix_s;
}

static int find_staging(Entry *entry, const Process *process, List *stagings) {
    FOR_EACH_ITEM (Staging, staging, stagings)
        entry->staging = entry->staging ?: staging_serves(staging, process) ? staging : NULL;
    if (entry->staging)
        return 0;
    if (stagings->count == MAX_STAGINGS)
        return error_set(&entry->reason, -E2BIG, "is beyond the %d containers and users of one attach", MAX_STAGINGS);
    Staging *staging;
    int r = staging_create(process, &staging, &entry->reason);
    if (r >= 0)
        list_append(stagings, (void *)(entry->staging = staging));
    return r;
}

/* Anew for each request, since the stack may have grown. */
static int prepare(Entry *entry, const Process *process, List *stagings) {
    Interpreter interpreter;
    int r = interpreter_open(process, &interpreter, &entry->reason);
    if (r < 0) {
        interpreter_close(&interpreter);
        return r;
    }
    interpreter_close(&entry->interpreter);
    entry->interpreter = interpreter;
    if (interpreter.minor_version >= REMOTE_EXEC_FIRST_MINOR)
        r = remote_exec_find(&interpreter, &entry->remote, &entry->reason);
    if (r >= 0 && process->stat.state == 'T')
        return error_set(&entry->reason, -EAGAIN, "is stopped, and was left so; let it go on, and try again");
    return r < 0 ? r : find_staging(entry, process, stagings);
}

static int request(Entry *entry, const Process *process, bool in_thread) {
    const Staging *staging = entry->staging;
    if (entry->remote.flag && !in_thread && INJECT_IS_POSSIBLE)
        return staging_write_script(staging, entry->pid)
                   ? remote_exec_ask(&entry->interpreter, &entry->remote, staging_script_path(staging, entry->pid).text,
                                     &entry->reason)
                   : error_set(&entry->reason, -EIO, "has no room for a script in %s", staging_directory(staging));
    Path error_path = staging_error_path(staging, entry->pid);
    return inject(process, &entry->interpreter,
                  &(Injection){staging_directory(staging), error_path.text, entry->deadline_unix_s, in_thread,
                               entry->bad_moments >= CHOOSY_TRIES},
                  &entry->reason);
}

static bool has_long_been_asleep(Entry *entry, const Process *process) {
    char status[8192] = "";
    file_read_at(process->directory, "status", status, sizeof status);
    double switches = file_field_number(status, "voluntary_ctxt_switches:", NAN);
    if (switches != entry->switches || process->stat.state != 'S') {
        entry->switches = switches;
        entry->switches_s = clock_now_s();
    }
    return clock_now_s() - entry->switches_s >= ASLEEP_S;
}

/* Returns 0 while there is hope. */
static int take_step(Entry *entry, const Process *process, List *stagings) {
    double now_s = clock_now_s();
    Error left;
    if (entry->staging && staging_take_error(entry->staging, entry->pid, &left)) {
        entry->code = error_set(&entry->reason, -EIO, "was not entered: %s", left.text);
        entry->has_tried_thread = false;
        entry->requests = 1;
        if (now_s - entry->start_s > RETRY_PATIENCE_S)
            return entry->code;
    }
    if (clock_unix_s() >= entry->deadline_unix_s)
        return entry->code
                   ?: error_set(
                          &entry->reason, -ETIMEDOUT,
                          "did not run any Python in its main thread for %.0f s: that is in a long call. Try again "
                          "later, or start it under `leakbrake run`",
                          PATIENCE_S);
    bool is_due = entry->requests == 0 || now_s - entry->requested_s >= REQUEST_INTERVAL_S;
    bool in_thread = entry->requests > 0 && (is_due || !entry->code) && !entry->has_tried_thread &&
                     has_long_been_asleep(entry, process);
    if (!in_thread && !(is_due && entry->requests < MAX_REQUESTS))
        return 0;
    Error before = entry->reason;
    int r = prepare(entry, process, stagings);
    r = r < 0 ? r : request(entry, process, in_thread);
    if (r >= 0) {
        entry->requests++;
        entry->requested_s = now_s;
        entry->has_tried_thread = entry->has_tried_thread || in_thread;
        entry->reason = before;
    } else if (entry->requests > 0) { /* the one that is waiting may yet be served */
        entry->requested_s = now_s;
        entry->reason = before;
    } else if (r == -EAGAIN && now_s - entry->start_s < RETRY_PATIENCE_S) {
        entry->due_s = now_s + (++entry->bad_moments < 2 * CHOOSY_TRIES ? RETRY_S : POLL_S);
    } else {
        return r;
    }
    return 0;
}

void entry_advance(Entry *entry, const Process *process, List *stagings) {
    if (entry->state != ENTRY_OPEN || clock_now_s() < entry->due_s)
        return;
    entry->due_s = clock_now_s() + POLL_S;
    int r = take_step(entry, process, stagings);
    if (r < 0) {
        entry->code = r;
        settle(entry, r == -ENOEXEC ? ENTRY_NO_PYTHON : ENTRY_REFUSED);
    }
}

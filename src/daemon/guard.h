/* The loop that owns the jobs. It samples, decides and acts, and never waits. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/surveyor.h"
#include "job/registry.h"
#include "store/store.h"

typedef struct Archive {
    Store *store; /* NULL if nothing is kept */
    bool writing, failing;
    double retry_s;
} Archive;

typedef struct Guard {
    sd_event *loop;
    sd_event_source *timer, *planner;
    Registry registry;
    Archive archive;
    Surveyor surveyor;
    double gpus_wanted_s; /* until when */
    bool dry_run, private;
    double idle_exit_s; /* 0 to stay for ever */
    double active_s;    /* when it last had a job or a caller */

    unsigned routine_sweeps; /* in flight */
    double next_routine_sweep_s;
    double oom_kills, oom_killed_s; /* the kernel's count, and when it last rose */
} Guard;

/* Starts the timers of a guard whose loop and settings are filled in. */
int guard_start(Guard *guard);

/* Lets go of every throttle. Pauses stay. */
void guard_finish(Guard *guard);

/* Looks at a live job now. It may have finished afterwards. */
void guard_step(Guard *guard, Job *job);

/* Turns a live job into its record. */
void guard_retire(Guard *guard, Job *job);

/* Whether the kernel's OOM killer has run anywhere on the machine in the last few seconds. */
bool guard_saw_oom_kill(Guard *guard);

/* An infinite time turns the timer off. */
int guard_set_timer(sd_event_source *timer, double due_s);

/* The loop that owns the jobs. It samples, decides and acts, and never waits. */
#pragma once

#include <systemd/sd-event.h>

#include "config/configuration.h"
#include "gpu/helper.h"
#include "guard/registry.h"
#include "notify/outbox.h"
#include "store/store.h"

typedef struct Archive {
    Store *store; /* NULL if nothing is kept */
    bool writing, failing;
    double retry_s, writing_since_s;
    uint64_t begun, settled; /* looks for changes; and the last one after which all of them were stored */
    uint64_t alert_changes;
    Error trouble; /* why nothing is being saved, or empty */
} Archive;

/* What has happened, on its way out. */
typedef struct News {
    json_t *feed; /* the latest, for event streams: {id, owner, type, data} */
    json_int_t last_id;
    json_t *journal; /* entries that wait; NULL if events go to standard error */
    bool is_sending;
    json_t *told; /* of the machine's own alerts */
    uint64_t alert_changes;
    Outbox outbox;
    uint64_t actions[ACTION_KILL + 1];
    double due_s;
} News;

typedef struct Guard {
    sd_event *loop;
    sd_event_source *timer, *planner;
    Registry registry;
    Archive archive;
    News news;
    Config *config;
    Error config_error; /* why the last reload was refused, or empty */
    double trimmed_s;
    double rests_until_s;  /* after a round of the jobs, so that callers get a turn */
    size_t live_jobs;      /* at the last tick */
    double adoption_due_s; /* infinite while a search is in flight */
    GpuHelper gpu_helper;
    double gpus_wanted_s; /* until when */
    bool dry_run, private;
    double idle_exit_s; /* 0 to stay for ever */
    double active_s;    /* when it last had a job or a caller */

    unsigned routine_scans; /* in flight */
    double next_routine_scan_s;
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

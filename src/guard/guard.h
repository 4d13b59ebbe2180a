/* The jobs of one daemon, and what watching them takes. */
#pragma once

#include <systemd/sd-event.h>

#include "config/configuration.h"
#include "gpu/helper.h"
#include "guard/registry.h"

typedef struct Guard {
    sd_event *loop;
    Registry registry;
    /* Called at once when a job is paused or resumed, which must outlast a crash. */
    void (*on_pause_change)(Job *job);
    Config *config;
    Error config_error; /* why the last reload was refused, or empty */
    double trimmed_s;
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

/* Whether the kernel's OOM killer has run anywhere on the machine in the last few seconds. */
bool guard_saw_oom_kill(Guard *guard);

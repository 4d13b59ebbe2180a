#include "daemon/restore.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "daemon/admit.h"
#include "job/alerts.h"
#include "sample/machine.h"
#include "trace/reader.h"

/* A PID alone may have been reused since. */
static Process reopen(const json_t *identity) {
    Process process = PROCESS_NONE;
    if (process_open((pid_t)json_integer_value(json_object_get(identity, "pid")), &process) >= 0 &&
        ((double)process.stat.start_ticks != json_get_number(identity, "start_ticks") || process_is_zombie(&process)))
        process_close(&process);
    return process;
}

static void replay_series(Guard *guard, Job *job) {
    Live *live = job->live;
    AUTO_FREE char *csv = store_read_series(guard->archive.store, job->id);
    AUTO_FCLOSE FILE *file = csv ? fmemopen(csv, strlen(csv), "r") : NULL;
    AUTO_FREE Reader *reader = file ? reader_create(file, &(ReaderOptions){0}) : NULL;
    Error ignored;
    while (reader && reader_next(reader, &live->row, &ignored) > 0) {
        Reading reading = row_to_reading(&live->row);
        reader_place_gpus(reader, live->monitor);
        row_feed(&live->row, &reading, live->monitor);
        series_add(&live->series, &live->row);
    }
    live->row.held_s = fmax(json_get_number(job->facts, "held_s"), live->row.held_s);
    live->row.step = fmax(json_get_number(job->facts, "step"), live->row.step);
    live->row.t = fmax(clock_unix_s() - json_get_number(job->facts, "started_unix_s"), live->row.t + 1);
    live->start_s = live->clock_s - live->row.t;
    live->inquiry.is_settled = true;                 /* its probes take a moment to find us */
    for (size_t i = 0; i < live->row.gpu_count; i++) /* no action may rest on a reading from before the restart */
        live->row.gpus[i] = (GpuFigures){NAN, NAN, NAN};
    monitor_take_gpus(live->monitor, &(Reading){0}, live->row.gpus, false);
    job_memory(job)->peak = fmax(job_memory(job)->peak, json_get_number(job->facts, "peak_bytes"));
}

/* An alert that was open stays the same alert, if the job and the growth are still there. */
static void reopen_alerts(Job *job) {
    size_t index;
    json_t *alert;
    json_array_foreach (json_object_get(job->facts, "alerts"), index, alert) {
        json_t *open = json_text_is(alert, "state", "open") ? json_incref(alert) : NULL;
        for (const Resource *resource = job->live ? job_memory(job) : NULL; open && resource;
             resource = resource->next) {
            json_t **slot =
                *json_get_text(alert, "verdict") ? &job->live->alerts[resource->index] : &job->live->limit_alert;
            if (json_text_is(alert, "resource", resource_kind_name(resource->kind)) &&
                json_text_is(alert, "device", resource->device.text) && !*slot) {
                *slot = open;
                open = NULL;
            }
        }
        alert_close(&open, "ended");
    }
}

static void take_up(Guard *guard, Job *job, const JobOptions *options, Process main, Process keeper) {
    bool paused = json_text_is(job->facts, "state", "paused"), ending = json_text_is(job->facts, "state", "ending");
    bool throttled = json_text_is(job->facts, "state", "throttled");
    admit_processes(guard, job, main, keeper);
    admit_options(guard, job, options);
    replay_series(guard, job);
    Live *live = job->live;
    if (live->brake.cgroup >= 0)
        live->oom_kills = cgroup_oom_kills(live->brake.cgroup);
    if (throttled && !guard->dry_run)
        brake_end(&live->brake, 0); /* in case the thawer died with the last daemon */
    if (paused && !guard->dry_run) {
        ladder_request(&live->ladder, STAGE_PAUSED, live->clock_s);
        job_set_state(job, JOB_PAUSED);
    } else if (ending && !guard->dry_run) { /* with its grace afresh */
        ladder_request(&live->ladder, STAGE_TERMINATED, live->clock_s);
        job_set_state(job, JOB_ENDING);
    }
    log_line("%s: %s is watched again", job->id, job_name(job));
}

void restore_job(const char *id, const char *document, void *context) {
    Guard *guard = context;
    json_auto_t *stored = json_loads(document, 0, NULL);
    json_t *facts = json_object_get(stored, "job"), *settings = json_object_get(stored, "settings");
    const json_t *owner = json_object_get(facts, "owner_uid");
    JobOptions options;
    Error error;
    if (!json_is_integer(owner) || !json_is_array(json_object_get(facts, "events")) || !json_is_object(settings) ||
        job_options_parse(settings, &options, &error) < 0) {
        log_line("the stored record of %s cannot be read, and is left as it is", id);
        return;
    }
    Job *job = job_create(id, (uid_t)json_integer_value(owner), json_incref(facts), json_incref(settings));
    const json_t *members =
        json_text_is(stored, "boot_id", machine_boot_id()) ? json_object_get(stored, "members") : NULL;
    Process main = PROCESS_NONE;
    size_t next = 0;
    while (main.directory < 0 && next < json_array_size(members))
        main = reopen(json_array_get(members, next++));
    if (main.directory >= 0) {
        take_up(guard, job, &options, main, reopen(json_object_get(stored, "keeper")));
        while (next < json_array_size(members))
            tree_include(&job->live->tree, reopen(json_array_get(members, next++)));
    } else {
        registry_add(&guard->registry, job);
        if (!json_text_is(facts, "state", "finished")) {
            job_set_state(job, JOB_FINISHED);
            job_set_fact(job, "finished_unix_s", json_figure(clock_unix_s()));
            job_set_fact(job, "processes", json_integer(0));
            job_set_fact(job, "members", json_array());
            job_event(job, "warning", "ended while no daemon was watching");
        }
    }
    reopen_alerts(job);
}

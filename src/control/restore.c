#include "control/restore.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "control/admit.h"
#include "control/archive.h"
#include "control/publish.h"
#include "control/target.h"
#include "guard/alerts.h"
#include "proc/machine.h"
#include "store/unsaved.h"

/* A PID alone may have been reused since. */
static Process reopen(const json_t *identity) {
    Process process = PROCESS_NONE;
    if (process_open((pid_t)json_integer_value(json_object_get(identity, "pid")), &process) >= 0 &&
        ((double)process.stat.start_ticks != json_get_number(identity, "start_ticks") || process_is_zombie(&process)))
        process_close(&process);
    return process;
}

static void replay_series(Job *job, const json_t *stored) {
    Live *live = job->live;
    AUTO_FREE char *csv = store_read_series(archive_store(), job->id);
    series_from_csv(&live->series, live->monitor, csv);
    job_apply_limits(job);
    job_memory(job)->detector.excused_until_t = fmax(json_get_number(stored, "excused_until_s"), -INFINITY);
    FOR_EACH_PACKED_ROW(cursor, &live->series.packed) {
        live->row = packed_rows_row(&cursor);
        Reading reading = row_to_reading(&live->row);
        if (!(live->row.t < json_get_number(job->facts, "segment_s")))
            row_feed(&live->row, &reading, live->monitor);
    }
    live->restored_s = live->clock_s;
    live->row.held_s = fmax(json_get_number(job->facts, "held_s"), live->row.held_s);
    live->row.step = fmax(json_get_number(job->facts, "step"), live->row.step);
    live->row.t = fmax(clock_unix_s() - json_get_number(job->facts, "started_unix_s"), live->row.t + 1);
    live->start_s = live->clock_s - live->row.t;
    live->inquiry.is_settled = true;                 /* its probes take a moment to find us */
    for (size_t i = 0; i < live->row.gpu_count; i++) /* no action may rest on a reading from before the restart */
        live->row.gpus[i] = (GpuFigures){NAN, NAN, NAN};
    monitor_take_gpus(live->monitor, &(Reading){0}, live->row.gpus, false);
    job_memory(job)->peak = fmax(job_memory(job)->peak, json_get_number(job->facts, "peak_bytes"));
    live->scan.sure_peak = fmax(job_memory(job)->peak, 0);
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

static double paused_for_s(const Job *job) {
    const json_t *events = json_object_get(job->facts, "events");
    for (size_t i = json_array_size(events); i-- > 0;)
        if (json_text_is(json_array_get(events, i), "kind", "pause"))
            return fmax(clock_unix_s() - json_get_number(json_array_get(events, i), "at_unix_s"), 0);
    return 0;
}

static int stored_enum(const json_t *stored, const char *key, int max) {
    return (int)clamp(fmax(json_get_number(stored, key), 0), 0, max);
}

static void take_up(Guard *guard, Job *job, const json_t *stored, Target *target, bool is_stale) {
    bool paused = json_text_is(job->facts, "state", "paused"), ending = json_text_is(job->facts, "state", "ending");
    bool throttled = json_text_is(job->facts, "state", "throttled");
    admit_processes(guard, job, target);
    if (is_stale) { /* only what can be seen counts */
        paused = job->live->tree.members[0].process.stat.state == 'T' || brake_is_frozen(&job->live->brake);
        ending = throttled = false;
        job_set_fact(job, "ended_by", json_null());
        job_set_fact(job, "settings_stale", json_true());
        job_event(job, "warning",
                  "is only watched, as in a dry run: its settings may have been changed while they could not be saved. "
                  "To have them enforced again: leakbrake set %s --limit SIZE%s",
                  job->id, json_object_get(job->settings, "gpu_limit") ? " --gpu-limit SIZE" : "");
    }
    job->live->gids = json_incref(json_object_get(stored, "gids"));
    admit_options(guard, job);
    replay_series(job, stored);
    Live *live = job->live;
    if (live->brake.cgroup >= 0)
        live->oom_kills = cgroup_oom_kills(live->brake.cgroup);
    bool is_real = ending && !guard->dry_run, is_imagined = !ending && !paused && job->options.dry_run && !is_stale;
    StoredLadder ladder = {
        .leak_answered = json_get_flag(stored, "leak_answered"),
        .limit_answered = json_get_flag(stored, "limit_answered"),
        .checkpointed = json_get_flag(stored, "checkpointed"),
        .is_paused = paused,
        .is_ending = is_real,
        .terminate_after_checkpoint = json_get_flag(stored, "doom"),
        .paused_for_s = paused_for_s(job),
        .dry_run_stage = is_imagined ? (Stage)stored_enum(stored, "stage", STAGE_KILLED) : STAGE_FREE,
        .end_reason = (Reason)stored_enum(stored, "cause", REASON_GPU_PAUSE),
    };
    ladder_restore(&live->ladder, &ladder, &job->options.policy, live->clock_s);
    if (throttled)
        brake_end(&live->brake, 0); /* in case the thawer died with the last daemon */
    if (paused || is_real)
        job_set_state(job, paused ? JOB_PAUSED : JOB_ENDING);
    log_line("%s: %s is watched again", job->id, job_name(job));
}

/* A cgroup of the same name may be a later one. */
static void reopen_cgroup(const Job *job, const json_t *stored, Target *target) {
    const char *path = json_get_text(job->facts, "cgroup");
    struct stat status;
    Error ignored;
    if (*path && (target_of_cgroup(path, target, &ignored) < 0 || fstat(target->cgroup, &status) < 0 ||
                  (double)status.st_ino != json_get_number(stored, "cgroup_inode")))
        target_finish(target);
}

/* `document` may be NULL. */
static void restore_machine(Guard *guard, const char *document) {
    json_auto_t *alerts = document ? json_loads(document, 0, NULL) : NULL;
    json_array_extend(guard->registry.alerts, alerts);
    publish_skip(&guard->registry, NULL);
    size_t index;
    json_t *alert;
    json_array_foreach (alerts, index, alert) /* if memory is still short, it is raised afresh */
        alert_close(&(json_t *){json_text_is(alert, "state", "open") ? json_incref(alert) : NULL}, "ended");
}

static double revision_of(const json_t *document) {
    return json_get_number(json_object_get(document, "job"), "revision");
}

/* The stored record, or a later one that did not reach the store. `*ret_is_stale` says that a later one was lost. */
static json_t *latest_record(const char *id, const char *document, bool *ret_has_copy, bool *ret_is_stale) {
    json_auto_t *stored = json_loads(document, 0, NULL), *copy = NULL, *unused = NULL;
    bool is_live = json_object_get(stored, "boot_id") != NULL;
    *ret_has_copy = is_live && unsaved_read(id, &copy);
    *ret_is_stale = (*ret_has_copy && !copy) || (is_live && unsaved_read(UNSAVED_ALL, &unused));
    return json_incref(copy && !(revision_of(copy) < revision_of(stored)) ? copy : stored);
}

static void restore_job(const char *id, const char *document, void *context) {
    Guard *guard = context;
    bool has_copy, is_stale;
    json_auto_t *stored = latest_record(id, document, &has_copy, &is_stale);
    if (json_get_flag(stored, "forgotten")) {
        json_array_append_new(guard->registry.removed, json_string(id));
        return;
    }
    json_t *facts = json_object_get(stored, "job"), *settings = json_object_get(stored, "settings");
    const json_t *owner = json_object_get(facts, "owner_uid");
    JobOptions options;
    Error error;
    if (!json_is_integer(owner) || !json_is_array(json_object_get(facts, "events")) || !json_is_object(settings) ||
        job_options_parse(settings, &options, &error) < 0) {
        log_line("the stored record of %s cannot be read, and is left as it is", id);
        return;
    }
    Job *job = job_create(id, registry_account(&guard->registry, (uid_t)json_integer_value(owner)), json_incref(facts),
                          json_incref(settings));
    json_object_update_missing_new(facts, json_pack("{s:n}", "user"));
    publish_skip(&guard->registry, job);
    bool may_live = json_text_is(stored, "boot_id", machine_boot_id());
    const json_t *members = may_live ? json_object_get(stored, "members") : NULL;
    CLEANUP(target_finish) Target target = TARGET_NONE;
    if (may_live)
        reopen_cgroup(job, stored, &target);
    size_t next = 0;
    while (target.main.directory < 0 && next < json_array_size(members))
        target.main = reopen(json_array_get(members, next++));
    if (target.main.directory >= 0) {
        target.keeper = reopen(json_object_get(stored, "keeper"));
        take_up(guard, job, stored, &target, is_stale);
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
    if (has_copy || is_stale)
        archive_keep_unsaved(job);
}

void restore_all(Guard *guard, const char *path, const char *socket) {
    unsaved_init(guard->private ? NULL : getenv("RUNTIME_DIRECTORY"), socket);
    if (archive_open(path, restore_job, guard) < 0) {
        unsaved_write(UNSAVED_ALL, "");
        return;
    }
    AUTO_FREE char *machine = store_read_other(archive_store(), STORE_MACHINE);
    restore_machine(guard, machine);
    publish_send_stored();
    unsaved_remove(UNSAVED_ALL);
}

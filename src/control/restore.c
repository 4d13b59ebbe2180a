#include "control/restore.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "control/admit.h"
#include "control/archive.h"
#include "control/document.h"
#include "control/publish.h"
#include "control/terms.h"
#include "guard/alerts.h"
#include "guard/inquiry.h"
#include "guard/measure.h"
#include "proc/machine.h"
#include "record/post_mortem.h"
#include "store/unsaved.h"

static Process reopen(const SavedProcess *saved) {
    Process process = PROCESS_NONE;
    if (saved && process_open(saved->pid, &process) >= 0 &&
        (process.stat.start_ticks != saved->start_ticks || process_is_zombie(&process)))
        process_close(&process);
    return process;
}

static void replay_series(Job *job, const SavedLive *saved) {
    Live *live = job->live;
    Record *record = job->record;
    AUTO_FREE char *csv = store_read_series(archive_store(), record->id);
    series_from_csv(&live->series, live->monitor, csv);
    job_apply_limits(job);
    job_memory(job)->detector.excused_until_t = fmax(saved->excused_until_s, -INFINITY);
    FOR_EACH_PACKED_ROW (cursor, &live->series.packed) {
        live->row = packed_rows_row(&cursor);
        Reading reading = row_to_reading(&live->row);
        if (!(live->row.t < record->segment_s))
            row_feed(&live->row, &reading, live->monitor);
    }
    live->row.held_s = fmax(record->figures.held_s, live->row.held_s);
    live->row.step = fmax(record->figures.step, live->row.step);
    live->row.t = fmax(clock_unix_s() - record->started_unix_s, live->row.t + 1);
    live->start_s = live->clock_s - live->row.t;
    for (size_t i = 0; i < live->row.gpu_count; i++) /* no action may rest on a reading from before the restart */
        live->row.gpus[i] = (GpuFigures){NAN, NAN, NAN};
    monitor_take_gpus(live->monitor, &(Reading){0}, live->row.gpus, false);
    measure_restore(job, &record->figures);
    fields_finish(&figures_schema, &record->figures);
}

/* Only what can be seen of it counts. */
static JobState distrust_settings(Job *job) {
    Record *record = job->record;
    record->ended_by = ENDED_BY_ITSELF;
    record->settings_stale = true;
    job_event(job, EVENT_WARNING,
              "is only watched, as in a dry run: its settings may have been changed while they could not be saved. "
              "To have them enforced again: leakbrake set %s --limit SIZE%s",
              record->id, json_object_get(record->settings, "gpu_limit") ? " --gpu-limit SIZE" : "");
    return job->live->tree.members[0].process.stat.state == 'T' || brake_is_frozen(&job->live->brake) ? JOB_PAUSED
                                                                                                      : JOB_RUNNING;
}

static void take_up(Guard *guard, Job *job, const SavedLive *saved, bool is_stale) {
    Live *live = job->live;
    JobState state = is_stale ? distrust_settings(job) : job->record->state;
    live->gids = json_incref(saved->gids);
    terms_apply(guard, job);
    replay_series(job, saved);
    inquiry_expect_probes(job);
    bool is_paused = state == JOB_PAUSED, is_ending = state == JOB_ENDING && !guard->dry_run;
    bool is_dry_run = state != JOB_ENDING && !is_paused && job->options.dry_run && !is_stale;
    StoredLadder ladder = {
        .leak_answered = saved->leak_answered,
        .limit_answered = saved->limit_answered,
        .checkpointed = saved->checkpointed,
        .is_paused = is_paused,
        .is_ending = is_ending,
        .terminate_after_checkpoint = saved->terminate_after_checkpoint,
        .paused_for_s = fmax(clock_unix_s() - job->record->paused_unix_s, 0),
        .dry_run_stage = is_dry_run ? saved->stage : STAGE_FREE,
        .end_reason = saved->end_reason,
    };
    ladder_restore(&live->ladder, &ladder, &job->options.policy, live->clock_s);
    if (state == JOB_THROTTLED)
        brake_end(&live->brake, 0); /* in case the thawer died with the last daemon */
    job_set_state(job, is_paused || is_ending ? state : JOB_RUNNING);
    log_line("%s: %s is watched again", job->record->id, job->record->name);
}

/* A cgroup of the same name may be a later one. */
static void reopen_cgroup(const char *path, const SavedLive *saved, Target *target) {
    struct stat status;
    Error ignored;
    if (path && (target_of_cgroup(path, target, &ignored) < 0 || fstat(target->cgroup, &status) < 0 ||
                 status.st_ino != saved->cgroup_inode))
        target_finish(target);
}

/* False if none of its processes is left. */
static bool find_processes(Guard *guard, Job *job, const SavedLive *saved) {
    CLEANUP(target_finish) Target target = TARGET_NONE;
    if (strcmp(saved->boot_id, machine_boot_id()) != 0 || job->record->state == JOB_FINISHED)
        return false;
    reopen_cgroup(job->record->cgroup, saved, &target);
    size_t next = 0;
    while (target.main.directory < 0 && next < saved->members.count)
        target.main = reopen(saved->members.items[next++]);
    if (target.main.directory < 0)
        return false;
    target.keeper = reopen(saved->keeper);
    admit_processes(guard, job, &target, false);
    while (next < saved->members.count)
        tree_include(&job->live->tree, reopen(saved->members.items[next++]));
    return true;
}

static void note_end(Job *job) {
    Record *record = job->record;
    record->figures.processes = 0;
    fields_list_finish(&member_figures_schema, &record->figures.members);
    if (record->state == JOB_FINISHED) {
        record->finished_unix_s = fmin(record->finished_unix_s, clock_unix_s());
        job_touch(job);
        return;
    }
    job_set_state(job, JOB_FINISHED);
    post_mortem_of_unwatched(record);
    job_event(job, EVENT_WARNING, "ended while no daemon was watching");
}

static double revision_of(const json_t *document) {
    return json_get_number(json_object_get(document, "job"), "revision");
}

/* The stored document, or a later one that did not reach the store. `*ret_is_stale` says that a later one was lost. */
static json_t *latest_document(const char *id, const char *text, bool *ret_has_copy, bool *ret_is_stale) {
    json_auto_t *stored = json_loads(text, 0, NULL), *copy = NULL, *unused = NULL;
    *ret_has_copy = unsaved_read(id, &copy);
    *ret_is_stale = (*ret_has_copy && !copy) || unsaved_read(UNSAVED_ALL, &unused);
    return json_incref(copy && !(revision_of(copy) < revision_of(stored)) ? copy : stored);
}

void restore_job(const char *id, const char *text, void *context) {
    Guard *guard = context;
    bool has_copy, is_stale;
    json_auto_t *document = latest_document(id, text, &has_copy, &is_stale);
    if (json_get_flag(document, "forgotten")) {
        archive_delete(id);
        return;
    }
    Record *record = document_read_record(document);
    Error error;
    if (!record || strcmp(record->id, id) != 0 || job_options_parse(record->settings, &(JobOptions){0}, &error) < 0) {
        log_line("the stored record of %s cannot be read, and is left as it is", id);
        record_destroy(&record);
        return;
    }
    /* Higher than any that a client can have had from an earlier daemon. */
    uint64_t now_ms = (uint64_t)(clock_unix_s() * 1000);
    record->revision = record->revision > now_ms ? record->revision : now_ms;
    Job *job = job_create(record, registry_account(&guard->registry, record->owner_uid));
    publish_skip_job(job);
    CLEANUP(saved_live_finish) SavedLive saved;
    document_read_live(document, &saved);
    if (find_processes(guard, job, &saved)) {
        take_up(guard, job, &saved, is_stale);
    } else {
        registry_add(&guard->registry, job);
        note_end(job);
    }
    alerts_reopen(job);
    if (has_copy || is_stale)
        archive_keep_unsaved(job);
}

static void restore_machine(Registry *registry) {
    AUTO_FREE char *text = store_read_other(archive_store(), STORE_MACHINE);
    json_auto_t *document = text ? json_loads(text, 0, NULL) : NULL;
    registry->alerts = alerts_from_json(document);
    publish_skip_machine(registry);
    FOR_EACH_ITEM (Alert, alert, &registry->alerts) {
        registry->alert_changes += alert->state == ALERT_OPEN;
        if (alert->state == ALERT_OPEN) /* if memory is still short, it is raised afresh */
            alert_close(&(Alert *){alert}, ALERT_ENDED);
    }
}

void restore_all(Guard *guard, const char *path, const char *socket) {
    if (path)
        unsaved_init(guard->private ? NULL : getenv("RUNTIME_DIRECTORY"), socket);
    Error error;
    int r = archive_open(path);
    if (r >= 0 && (r = store_each_running(archive_store(), restore_job, guard, &error)) < 0)
        log_line("some running jobs may not be watched again, since the store cannot be read: %s", error.text);
    if (r < 0) {
        unsaved_write(UNSAVED_ALL, "");
        return;
    }
    restore_machine(&guard->registry);
    publish_send_stored();
    unsaved_remove(UNSAVED_ALL);
}

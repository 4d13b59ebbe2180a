#include "control/commands.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "control/admit.h"
#include "control/archive.h"
#include "control/publish.h"
#include "guard/alerts.h"
#include "guard/enforce.h"
#include "guard/explain.h"
#include "guard/look.h"
#include "record/evidence.h"

static int check_live(const Job *job, Error *error) {
    return job->live ? 0 : error_set(error, -EBUSY, "%s has finished", job->id);
}

static int check_may_act(const Guard *guard, const Job *job, Error *error) {
    if (guard->dry_run)
        return error_set(error, -EBUSY, "the daemon runs with --dry-run, so it touches no job");
    return check_live(job, error);
}

static void request(Guard *guard, Job *job, Stage stage, Action action, int signal) {
    double now_s = clock_now_s();
    job_advance_clock(job, now_s);
    ladder_request(&job->live->ladder, stage, job->state == JOB_RUNNING, now_s);
    enforce_decision(guard, job, (Decision){action, REASON_REQUEST}, signal);
    job->live->due_s = now_s;
}

static json_t *merge_settings(json_t *settings, json_t *changes) {
    json_t *merged = must(json_deep_copy(settings));
    json_object_update_recursive(merged, changes);
    return merged;
}

static double gpu_limit_of(const Job *job) {
    double total = job->live->gpus.devices[0].total;
    return fmin(limit_resolve(job->options.gpu_limit, total), limit_resolve(job->options.max_gpu_limit, total));
}

static void note_limit(Job *job, const char *what, double before, double now) {
    if (now != before && isinf(now))
        job_event(job, "set", "has no %s now", what);
    else if (now != before)
        job_event(job, "set", "has a %s of %s now", what, size_phrase(now).text);
}

static int check_maximum(const char *flag, const json_t *change, Size asked, Size most, double total, Error *error) {
    if (change && limit_is_below(most, asked, total))
        return error_set(error, -EPERM, "%s: the administrator allows this job at most %s", flag,
                         most.share > 0 ? path_format("%g%%", 100 * most.share).text : size_phrase(most.bytes).text);
    return 0;
}

static int check_terms(const Guard *guard, const Job *job, json_t *settings, const json_t *changes, Error *error) {
    JobOptions options;
    Text overruled = admit_try_options(guard, job, (json_t *)changes, &options);
    if (overruled.text[0])
        return error_set(error, -EPERM, "by the administrator's rules,%s", overruled.text + 1);
    admit_try_options(guard, job, settings, &options);
    int r = check_maximum("--limit", json_object_get(changes, "limit"), options.limit, options.max_limit,
                          job_total_memory(job), error);
    return r < 0 ? r
                 : check_maximum("--gpu-limit", json_object_get(changes, "gpu_limit"), options.gpu_limit,
                                 options.max_gpu_limit, job->live->gpus.devices[0].total, error);
}

/* Root's word stands above the terms. */
static void lift_terms(Job *job, const json_t *changes) {
    static const char *const keys[] = {"limit", "gpu_limit", "grace"};
    json_t *terms = json_object_get(job->facts, "terms");
    if (json_get_flag(changes, "dry_run") || strcasecmp(json_get_text(changes, "on_limit"), "alert") == 0) {
        json_object_del(terms, "max_limit");
        json_object_del(terms, "max_gpu_limit");
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        Path key = path_format("max_%s", keys[i]);
        if (json_object_get(terms, key.text))
            json_object_set(terms, key.text, json_object_get(changes, keys[i]));
    }
}

int control_set(Guard *guard, Job *job, json_t *changes, bool by_root, Error *error) {
    JobOptions options;
    json_auto_t *settings = merge_settings(job->settings, changes);
    int r = check_live(job, error);
    if (r >= 0)
        r = job_options_parse(settings, &options, error);
    if (r >= 0 && !by_root)
        r = check_terms(guard, job, settings, changes, error);
    if (r < 0)
        return r;
    Live *live = job->live;
    if (options.hard_limit && !job->options.hard_limit && live->brake.cgroup < 0)
        return error_set(error, -EINVAL, "--hard-limit needs a job with a systemd scope, and %s has none", job->id);
    if (options.dry_run && !job->options.dry_run && job->state != JOB_RUNNING)
        return error_set(error, -EBUSY, "%s is %s; only a running job can become a dry run", job->id,
                         job_state_name(job->state));

    if (archive_is_failing() && archive_keep_unsaved(job) < 0)
        return error_set(error, -EIO, "nothing is changed, since a crash would undo it: %s", archive_trouble());

    double old_limit = job_memory(job)->limit, old_gpu_limit = gpu_limit_of(job);
    Response old_on_leak = job->options.policy.on_leak;
    json_decref(job->settings);
    job->settings = json_incref(settings);
    size_t cosmetic = (json_object_get(changes, "name") != NULL) + (json_object_get(changes, "labels") != NULL);
    if (job->options.dry_run && job->state == JOB_RUNNING && json_object_size(changes) > cosmetic)
        ladder_reset(&live->ladder);
    if (json_object_get(changes, "limit") &&
        (json_object_get(changes, "gpu_limit") || !json_object_get(settings, "gpu_limit")))
        json_object_del(job->facts, "settings_stale");
    if (by_root)
        lift_terms(job, changes);
    admit_options(guard, job);
    if (job->options.policy.on_leak != old_on_leak)
        ladder_on_leak_changed(&live->ladder);
    if (job_memory(job)->limit > old_limit || gpu_limit_of(job) > old_gpu_limit)
        ladder_limit_raised(&live->ladder);
    if (job->state == JOB_ENDING && !ladder_is_ending(&live->ladder)) { /* reprieved while it was saving */
        job_set_fact(job, "ended_by", json_null());
        job_set_state(job, JOB_RUNNING);
    }
    note_limit(job, "limit", old_limit, job_memory(job)->limit);
    note_limit(job, "GPU limit", old_gpu_limit, gpu_limit_of(job));
    archive_keep_unsaved(job);
    live->due_s = clock_now_s();
    return 0;
}

int control_pause(Guard *guard, Job *job, Error *error) {
    int r = check_may_act(guard, job, error);
    if (r >= 0 && job->state == JOB_ENDING)
        return error_set(error, -EBUSY, "%s is being ended", job->id);
    if (r >= 0 && job->state != JOB_PAUSED)
        request(guard, job, STAGE_PAUSED, ACTION_PAUSE, 0);
    return r;
}

int control_resume(Guard *guard, Job *job, Error *error) {
    int r = check_live(job, error);
    /* A daemon that kept no record of it may have paused it. */
    if (r >= 0 && job->state == JOB_RUNNING && !job->live->brake.held && !guard->dry_run &&
        (job->live->suspended || brake_is_frozen(&job->live->brake)))
        brake_end(&job->live->brake, 0);
    if (r < 0 || job->state != JOB_PAUSED)
        return r;
    admit_options(guard, job); /* a dry run that was overruled at the reserve is one again */
    const Resource *memory = monitor_over_limit(job->live->monitor);
    if (memory && job_options_enforce(&job->options))
        return error_set(error, -EBUSY,
                         "%s holds %s%s, which is not below its limit of %s; first: leakbrake set %s %s %s", job->id,
                         size_phrase(memory->used).text, evidence_place(memory).text, size_phrase(memory->limit).text,
                         job->id, explain_limit_flag(memory), size_suggest_limit(memory->used).text);
    request(guard, job, STAGE_FREE, ACTION_RELEASE, 0);
    return 0;
}

int control_stop(Guard *guard, Job *job, bool signalled, Error *error) {
    if (!job->live)
        return 0;
    int r = check_may_act(guard, job, error);
    if (r >= 0 && job->state == JOB_ENDING) { /* so that neither a restart nor a raised limit brings it back */
        job_set_fact(job, "ended_by", json_string(reason_name(REASON_REQUEST)));
        ladder_stop_while_ending(&job->live->ladder);
    } else if (r >= 0)
        request(guard, job, STAGE_TERMINATED, ACTION_TERMINATE, signalled ? 0 : SIGTERM);
    return r;
}

int control_forget(Guard *guard, Job *job, bool by_root, Error *error) {
    if (job->live && job_options_are_bound(&job->options) && !by_root) {
        look_at_job(guard, job); /* its last process may have just gone */
        if (job->live)
            return error_set(error, -EPERM,
                             "%s is under the administrator's maximum, so it stays watched while it runs", job->id);
    }
    if (job->live) {
        archive_keep_forgotten(job);
        brake_release(&job->live->brake);
        alerts_end(job);
        job->revision++;
        publish_changes(&guard->registry);
    }
    registry_remove(&guard->registry, job);
    return 0;
}

void control_checkpoint_done(Job *job, double exit_code, bool is_all) {
    if (exit_code == 0)
        job_event(job, "checkpointed", "has finished its checkpoint");
    else
        job_event(job, "warning", "may have no checkpoint: its command failed with status %.0f", exit_code);
    if (job->live &&
        (is_all || !job->options.checkpoint_signal)) { /* nothing tells us when a signal's handler is done */
        ladder_checkpoint_done(&job->live->ladder);
        job->live->due_s = clock_now_s();
    }
}

static bool has_event(const Job *job, const char *kind) {
    return json_any_text_is(json_object_get(job->facts, "events"), "kind", kind);
}

void control_exited(Guard *guard, Job *job, double exit_code, double signal) {
    if (job->live)
        look_at_job(guard, job);
    job_set_fact(job, "exit_code", json_whole(exit_code));
    job_set_fact(job, "exit_signal", json_whole(signal));
    if (exit_code == 0 && !has_event(job, "terminate") && !has_event(job, "kill")) /* it finished while saving */
        job_set_fact(job, "ended_by", json_null());
    if (!json_is_null(json_object_get(job->facts, "ended_by")))
        return;
    /* A shell between us and the victim turns the signal into a status. */
    bool killed = signal == SIGKILL || exit_code == 128 + SIGKILL;
    if (killed && !has_event(job, "kernel_kill") && guard_saw_oom_kill(guard))
        job_event(job, "kernel_kill", "was killed by the kernel's OOM killer, %s",
                  job->options.hard_limit ? "under its hard limit" : "and not by leakbrake");
    if (killed && has_event(job, "kernel_kill"))
        job_set_fact(job, "ended_by", json_string(job->options.hard_limit ? reason_name(REASON_LIMIT) : "kernel"));
}

int control_segment(Guard *guard, Job *job, Error *error) {
    if (job->live)
        look_at_job(guard, job);
    if (!job->live)
        return check_live(job, error);
    Live *live = job->live;
    ladder_segment_ended(&live->ladder, live->monitor);
    monitor_forget(live->monitor);
    for (size_t i = 0; i < MONITOR_MAX_RESOURCES; i++)
        alert_close(&live->alerts[i], "resolved");
    live->next_sample_t = 0;
    live->due_s = 0;
    live->inquiry.asked_about_leak = false;
    job_set_fact(job, "segment_s", json_figure(live->row.t));
    return 0;
}

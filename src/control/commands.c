#include "control/commands.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "control/archive.h"
#include "control/terms.h"
#include "guard/alerts.h"
#include "guard/enforce.h"
#include "guard/explain.h"
#include "guard/inquiry.h"
#include "guard/live.h"
#include "guard/measure.h"
#include "record/evidence.h"

static int check_live(const Job *job, Error *error) {
    return job->live ? 0 : error_set(error, -EBUSY, "%s has finished", job->record->id);
}

static int check_may_act(const Guard *guard, const Job *job, Error *error) {
    if (guard->dry_run)
        return error_set(error, -EBUSY, "the daemon runs with --dry-run, so it touches no job");
    return check_live(job, error);
}

static void request(Job *job, Stage stage, Action action, int signal) {
    double now_s = clock_now_s();
    job_advance_clock(job, now_s);
    ladder_request(&job->live->ladder, stage, job->record->state == JOB_RUNNING, now_s);
    enforce_decision(job, (Decision){action, REASON_REQUEST}, signal);
    job_look_at(job, 0);
    archive_take_change(job); /* a pause must outlast a crash from the moment that it is answered */
}

static json_t *merge_settings(json_t *settings, json_t *changes) {
    json_t *merged = must(json_deep_copy(settings));
    json_object_update_recursive(merged, changes);
    return merged;
}

static double gpu_limit_of(const Job *job) {
    double total = job->live->gpu_totals[0];
    return fmin(limit_resolve(job->options.gpu_limit, total), limit_resolve(job->options.max_gpu_limit, total));
}

static void note_limit(Job *job, const char *what, double before, double now) {
    if (now != before && isinf(now))
        job_event(job, EVENT_SET, "has no %s now", what);
    else if (now != before)
        job_event(job, EVENT_SET, "has a %s of %s now", what, size_phrase(now).text);
}

static int check_maximum(const char *flag, const json_t *change, Size asked, Size maximum, double total, Error *error) {
    if (change && limit_is_below(maximum, asked, total))
        return error_set(error, -EPERM, "%s: the administrator allows this job at most %s", flag,
                         maximum.share > 0 ? path_format("%g%%", 100 * maximum.share).text
                                           : size_phrase(maximum.bytes).text);
    return 0;
}

static int check_terms(const Guard *guard, const Job *job, json_t *settings, const json_t *changes, Error *error) {
    JobOptions options;
    Text overruled = terms_try(guard, job, (json_t *)changes, &options);
    if (overruled.text[0])
        return error_set(error, -EPERM, "by the administrator's rules,%s", overruled.text + 1);
    terms_try(guard, job, settings, &options);
    int r = check_maximum("--limit", json_object_get(changes, "limit"), options.limit, options.max_limit,
                          job_total_memory(job), error);
    return r < 0 ? r
                 : check_maximum("--gpu-limit", json_object_get(changes, "gpu_limit"), options.gpu_limit,
                                 options.max_gpu_limit, job->live->gpu_totals[0], error);
}

static int check_room_under(const Job *job, const Resource *resource, double limit, Error *error) {
    static const char *const fates[] = {
        [RESPONSE_ALERT] = "alerted on",     [RESPONSE_THROTTLE] = "throttled", [RESPONSE_PAUSE] = "paused",
        [RESPONSE_TERMINATE] = "terminated", [RESPONSE_KILL] = "killed",        [RESPONSE_INTERRUPT] = "interrupted"};
    if (!(resource->used > NEAR_CAP_SHARE * limit))
        return 0;
    Response response = job->options.dry_run ? RESPONSE_ALERT : job->options.policy.on_limit;
    Text text = {""};
    if (resource->used < limit)
        text_append(&text, "is nearly full. Any growth will have it %s", fates[response]);
    else if (job->record->state == JOB_PAUSED)
        text_append(&text, "is too low, and it cannot be resumed");
    else if (response == RESPONSE_KILL || (response == RESPONSE_TERMINATE && resource->used > LADDER_OVERDRAFT * limit))
        text_append(&text, "will have it killed at once, with no checkpoint");
    else
        text_append(&text, "will have it %s at once", fates[response]);
    return error_set(error, -EDOM, "it holds %s%s. A limit of %s %s", size_phrase(resource->used).text,
                     evidence_place(resource).text, size_phrase(limit).text, text.text);
}

int control_check_room(const Job *job, json_t *changes, Error *error) {
    JobOptions options;
    json_auto_t *settings = merge_settings(job->record->settings, changes);
    int r = check_live(job, error) ?: job_options_parse(settings, &options, error);
    if (r >= 0 && json_object_get(changes, "limit"))
        r = check_room_under(job, job_memory(job), limit_resolve(options.limit, job_total_memory(job)), error);
    for (size_t i = 0; r >= 0 && json_object_get(changes, "gpu_limit") && i < job->live->monitor->gpu_count; i++)
        r = check_room_under(job, job->live->monitor->gpus[i],
                             limit_resolve(options.gpu_limit, job->live->gpu_totals[i]), error);
    return r;
}

/* What root sets replaces the administrator's maximum. */
static void lift_terms(Job *job, const json_t *changes) {
    static const char *const keys[] = {"limit", "gpu_limit", "grace"};
    json_t *terms = job->record->terms;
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
    json_auto_t *settings = merge_settings(job->record->settings, changes);
    int r = check_live(job, error);
    if (r >= 0)
        r = job_options_parse(settings, &options, error);
    if (r >= 0 && !by_root)
        r = check_terms(guard, job, settings, changes, error);
    if (r < 0)
        return r;
    Live *live = job->live;
    if (options.hard_limit && !job->options.hard_limit && live->brake.cgroup < 0)
        return error_set(error, -EINVAL, "--hard-limit needs a job with a systemd scope, and %s has none",
                         job->record->id);
    if (options.dry_run && !job->options.dry_run && job->record->state != JOB_RUNNING)
        return error_set(error, -EBUSY, "%s is %s; only a running job can become a dry run", job->record->id,
                         job_state_name(job->record->state));

    if (archive_is_failing() && archive_keep_unsaved(job) < 0)
        return error_set(error, -EIO, "nothing is changed, since a crash would undo it: %s", archive_trouble());

    double old_limit = job_memory(job)->limit, old_gpu_limit = gpu_limit_of(job);
    Response old_on_leak = job->options.policy.on_leak;
    field_set_json(&job->record->settings, json_incref(settings));
    size_t cosmetic = (json_object_get(changes, "name") != NULL) + (json_object_get(changes, "labels") != NULL);
    if (job->options.dry_run && job->record->state == JOB_RUNNING && json_object_size(changes) > cosmetic)
        ladder_reset(&live->ladder);
    if (json_object_get(changes, "limit") &&
        (json_object_get(changes, "gpu_limit") || !json_object_get(settings, "gpu_limit")))
        job->record->settings_stale = false;
    if (by_root)
        lift_terms(job, changes);
    terms_apply(guard, job);
    if (job->options.policy.on_leak != old_on_leak)
        ladder_on_leak_changed(&live->ladder);
    if (job_memory(job)->limit > old_limit || gpu_limit_of(job) > old_gpu_limit)
        ladder_limit_raised(&live->ladder);
    if (job->record->state == JOB_ENDING &&
        !ladder_is_ending(&live->ladder)) { /* its limit was raised while it was saving */
        job->record->ended_by = ENDED_BY_ITSELF;
        job_set_state(job, JOB_RUNNING);
    }
    note_limit(job, "limit", old_limit, job_memory(job)->limit);
    note_limit(job, "GPU limit", old_gpu_limit, gpu_limit_of(job));
    archive_keep_unsaved(job);
    job_look_at(job, 0);
    return 0;
}

int control_pause(Guard *guard, Job *job, Error *error) {
    int r = check_may_act(guard, job, error);
    if (r >= 0 && job->record->state == JOB_ENDING)
        return error_set(error, -EBUSY, "%s is being ended", job->record->id);
    if (r >= 0 && job->record->state != JOB_PAUSED)
        request(job, STAGE_PAUSED, ACTION_PAUSE, 0);
    return r;
}

int control_resume(Guard *guard, Job *job, Error *error) {
    int r = check_live(job, error);
    /* A daemon that kept no record of it may have paused it. */
    if (r >= 0 && job->record->state == JOB_RUNNING && !job->live->brake.held && !guard->dry_run &&
        (job->live->suspended || brake_is_frozen(&job->live->brake)))
        brake_end(&job->live->brake, 0);
    if (r < 0 || job->record->state != JOB_PAUSED)
        return r;
    terms_apply(guard, job); /* a dry run that was overruled at the reserve is one again */
    const Resource *memory = monitor_over_limit(job->live->monitor);
    if (memory && job_options_enforce(&job->options))
        return error_set(error, -EBUSY,
                         "%s holds %s%s, which is not below its limit of %s; first: leakbrake set %s %s %s",
                         job->record->id, size_phrase(memory->used).text, evidence_place(memory).text,
                         size_phrase(memory->limit).text, job->record->id, explain_limit_flag(memory),
                         size_suggest_limit(memory->used).text);
    request(job, STAGE_FREE, ACTION_RELEASE, 0);
    return 0;
}

int control_stop(Guard *guard, Job *job, bool signalled, Error *error) {
    if (!job->live)
        return 0;
    int r = check_may_act(guard, job, error);
    if (r >= 0 && job->record->state == JOB_ENDING) { /* so that neither a restart nor a raised limit brings it back */
        job->record->ended_by = ENDED_BY_REQUEST;
        job_touch(job);
        ladder_stop_while_ending(&job->live->ladder);
    } else if (r >= 0)
        request(job, STAGE_TERMINATED, ACTION_TERMINATE, signalled ? 0 : SIGTERM);
    return r;
}

int control_forget(Guard *guard, Job *job, bool by_root, Error *error) {
    if (job->live && job_options_are_bound(&job->options) && !by_root)
        return error_set(error, -EPERM, "%s is under the administrator's maximum, so it stays watched while it runs",
                         job->record->id);
    if (job->live) {
        archive_keep_forgotten(job);
        brake_release(&job->live->brake);
        live_finish(guard, job);
    }
    archive_delete(job->record->id);
    registry_remove(&guard->registry, job);
    job->is_forgotten = true;
    job_touch(job);
    return 0;
}

void control_checkpoint_done(Job *job, double exit_code, bool is_all) {
    if (exit_code == 0)
        job_event(job, EVENT_CHECKPOINTED, "has finished its checkpoint");
    else if (isnan(exit_code))
        job_event(job, EVENT_WARNING, "may have no checkpoint: its command's status is not known");
    else
        job_event(job, EVENT_WARNING, "may have no checkpoint: its command failed with status %.0f", exit_code);
    if (job->live &&
        (is_all || !job->options.checkpoint_signal)) { /* nothing tells us when a signal's handler is done */
        ladder_checkpoint_done(&job->live->ladder);
        job_look_at(job, 0);
    }
}

int control_segment(Job *job, Error *error) {
    if (!job->live)
        return check_live(job, error);
    Live *live = job->live;
    ladder_segment_ended(&live->ladder, live->monitor);
    monitor_forget(live->monitor);
    alerts_resolve_growth(job);
    measure_sample_soon(job);
    inquiry_begin_segment(job);
    job->record->segment_s = live->row.t;
    job_touch(job);
    return 0;
}

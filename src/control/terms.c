#include "control/terms.h"

#include <math.h>

#include "control/archive.h"

/* These two follow the configuration, since they act only when the machine needs them to. */
static const char *const current_terms[] = {"at_reserve", "max_gpu_pause"};

void terms_fix(const Guard *guard, Job *job) {
    field_set_json(&job->record->terms, config_terms(guard->config, job->record->owner_uid, job->live->gids));
    for (size_t i = 0; i < COUNT_OF(current_terms); i++)
        json_object_del(job->record->terms, current_terms[i]);
}

Text terms_try(const Guard *guard, const Job *job, json_t *settings, JobOptions *ret) {
    json_auto_t *terms = json_copy(job->record->terms) ?: json_object();
    json_auto_t *current = config_terms(guard->config, job->record->owner_uid, job->live->gids);
    for (size_t i = 0; i < COUNT_OF(current_terms) && !json_get_flag(terms, "observe"); i++)
        json_object_set(terms, current_terms[i], json_object_get(current, current_terms[i]));
    Text changes = {""};
    job_options_under_terms(settings, terms, ret, &changes);
    ret->dry_run = ret->dry_run || guard->dry_run || job->record->settings_stale;
    return changes;
}

Text terms_apply(const Guard *guard, Job *job) {
    Record *record = job->record;
    Text changes = terms_try(guard, job, record->settings, &job->options);
    job_apply_limits(job);
    if (*json_get_text(record->settings, "name"))
        field_set_text(&record->name, json_get_text(record->settings, "name"));
    field_set_json(&record->labels, json_incref(json_object_get(record->settings, "labels")) ?: json_object());
    job_touch(job);
    return changes;
}

/* Whether a rule with these settings only reports what it would do. */
static bool rule_observes(json_t *settings, json_t *terms) {
    json_auto_t *unbound = json_copy(terms);
    json_object_del(unbound, "max_limit");
    json_object_del(unbound, "max_gpu_limit");
    JobOptions options;
    job_options_under_terms(settings, unbound, &options, &(Text){""});
    return !job_options_enforce(&options);
}

/* The rule's limits become maxima, so that the job's owner cannot lift them. Returns whether any is lower now. */
static bool bind_to_rule(Job *job, json_t *settings) {
    json_t *terms = job->record->terms;
    JobOptions options;
    job_options_under_terms(settings, terms, &options, &(Text){""});
    bool binds_host =
        json_object_get(settings, "limit") && limit_is_below(options.limit, options.max_limit, job_total_memory(job));
    bool binds_gpu =
        json_object_get(settings, "gpu_limit") && limit_is_below(options.gpu_limit, options.max_gpu_limit, NAN);
    if (binds_host)
        json_object_set(terms, "max_limit", json_object_get(settings, "limit"));
    if (binds_gpu)
        json_object_set(terms, "max_gpu_limit", json_object_get(settings, "gpu_limit"));
    return binds_host || binds_gpu;
}

void terms_take_rule(Job *job) {
    json_t *terms = job->record->terms;
    if (!rule_observes(job->record->settings, terms)) {
        bind_to_rule(job, job->record->settings);
        return;
    }
    json_object_del(terms, "max_limit");
    json_object_del(terms, "max_gpu_limit");
    json_object_set_new(terms, "observe", json_true());
}

void terms_add_rule(const Guard *guard, Job *job, const char *rule_name, json_t *settings) {
    if (job->record->rule || rule_observes(settings, job->record->terms) || !bind_to_rule(job, settings))
        return;
    double limit = job_memory(job)->limit;
    field_set_text(&job->record->rule, rule_name);
    Text changes = terms_apply(guard, job);
    if (job->record->state == JOB_RUNNING && changes.text[0])
        ladder_reset(&job->live->ladder);
    if (job_memory(job)->limit < limit)
        text_append(&changes, "; the limit is at most %s", size_phrase(job_memory(job)->limit).text);
    job_event(job, EVENT_ADOPTED, "is also under the administrator's rule '%s'%s", rule_name, changes.text);
    archive_keep_unsaved(job);
}

bool terms_cover_rule(const Job *job, json_t *settings) {
    json_t *terms = job->record->terms;
    if (job->record->rule || rule_observes(settings, terms))
        return true;
    JobOptions rule;
    job_options_under_terms(settings, NULL, &rule, &(Text){""});
    const JobOptions *own = &job->options;
    bool enforces = job_options_enforce(own);
    double total = job_total_memory(job);
    return limit_resolve(rule.limit, total) >= (enforces ? job_memory(job)->limit : INFINITY) &&
           !limit_is_below(rule.gpu_limit, enforces ? own->gpu_limit : (Size){0}, NAN);
}

#include "control/admit.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/names.h"
#include "control/archive.h"
#include "guard/look.h"
#include "guard/scans.h"
#include "guard/users.h"
#include "proc/roots.h"
#include "record/naming.h"

static bool is_watched_by(const Job *job, const Target *target) {
    const Tree *tree = &job->live->tree;
    if (target->cgroup >= 0)
        return json_text_is(job->facts, "mode", "cgroup") && json_text_is(job->facts, "cgroup", target->path.path);
    const Member *twin =
        tree->main_pid == target->main.pid && target->keeper.directory < 0 ? tree_find(tree, tree->main_pid) : NULL;
    return twin && twin->process.stat.start_ticks == target->main.stat.start_ticks &&
           json_text_is(job->facts, "mode", "watch");
}

static int check_room(Guard *guard, uid_t owner, const Target *target, Error *error) {
    const Config *config = guard->config;
    int64_t all = 0, own = 0;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        all++;
        own += job->owner == owner;
        if (job->owner == owner && is_watched_by(job, target))
            return error_set(error, -EBUSY, "%s is already watched as %s; `leakbrake set` changes its options",
                             target->cgroup >= 0 ? "this cgroup" : path_format("process %d", target->main.pid).text,
                             job->id);
    }
    if (all >= REGISTRY_MAX_LIVE || own >= config->jobs_per_user)
        return error_set(error, -EDQUOT, "too many running jobs: a user may have %lld, and all users %d",
                         (long long)config->jobs_per_user, REGISTRY_MAX_LIVE);
    if ((int64_t)registry_account(&guard->registry, owner)->processes >= config->processes_per_user)
        return error_set(error, -EDQUOT, "too many processes: a user's jobs may have %lld",
                         (long long)config->processes_per_user);
    return 0;
}

/* The path comes from the kernel. The caller only says which scope it expects the process to be in. */
static int open_scope(const Job *job, const Process *main) {
    const char *unit = json_get_text(json_object_get(job->facts, "scope"), "unit");
    CgroupPath cgroup;
    bool is_there = text_starts_with(unit, NAME_SCOPE_PREFIX) && cgroup_of_process(main->directory, &cgroup) >= 0 &&
                    strcmp(strrchr(cgroup.path, '/') + 1, unit) == 0;
    return is_there ? cgroup_open(&cgroup) : -1;
}

/* The cgroup through which the job is frozen and killed, or -1 for signals. */
static int open_brake(const Job *job, const Target *target) {
    AUTO_CLOSE int self = proc_open("self");
    if (target->cgroup >= 0 && cgroup_has_process(&target->path, self))
        return -1;
    int directory = target->cgroup >= 0 ? fcntl(target->cgroup, F_DUPFD_CLOEXEC, 3) : open_scope(job, &target->main);
    if (!target_cgroup_belongs_to(directory, job->owner) || !file_exists_at(directory, "cgroup.freeze"))
        file_close(&directory);
    return directory;
}

void admit_processes(Guard *guard, Job *job, Target *target) {
    job_go_live(job, target->main, target->keeper, open_brake(job, target));
    if (target->cgroup >= 0)
        tree_set_cgroup(&job->live->tree, &target->path, target->cgroup);
    *target = TARGET_NONE;
    registry_add(&guard->registry, job);
    registry_place(&guard->registry, job);
    users_name_owner(guard, job);
    /* A probe belongs to the innermost job, and one that is dropped connects again. */
    for (Probe *probe = job->live->parent ? job->live->parent->live->probes : NULL, *next; probe; probe = next) {
        next = probe->next;
        if (tree_find(&job->live->tree, probe->pid))
            job_drop_probe(probe);
    }
}

/* Defaults and maxima are fixed at registration, so that no reload or restart can end a job. These two follow the
 * configuration, since they act only when the machine needs them to. */
static const char *const current_terms[] = {"at_reserve", "max_gpu_pause"};

Text admit_try_options(const Guard *guard, const Job *job, json_t *settings, JobOptions *ret) {
    json_auto_t *terms = json_copy(json_object_get(job->facts, "terms")) ?: json_object();
    json_auto_t *current = config_terms(guard->config, job->owner, job->live->gids);
    for (size_t i = 0; i < COUNT_OF(current_terms) && !json_get_flag(terms, "observe"); i++)
        json_object_set(terms, current_terms[i], json_object_get(current, current_terms[i]));
    Text changes = {""};
    job_options_under_terms(settings, terms, ret, &changes);
    ret->dry_run = ret->dry_run || guard->dry_run || json_get_flag(job->facts, "settings_stale");
    return changes;
}

Text admit_options(const Guard *guard, Job *job) {
    Text changes = admit_try_options(guard, job, job->settings, &job->options);
    job_apply_limits(job);
    json_t *name = json_object_get(job->settings, "name"), *labels = json_object_get(job->settings, "labels");
    if (name)
        job_set_fact(job, "name", json_incref(name));
    job_set_fact(job, "labels", labels ? json_incref(labels) : json_object());
    return changes;
}

static json_t *command_of(const Process *process) {
    char arguments[NAMING_MAX_COMMAND];
    size_t length = process_arguments(process, arguments, sizeof arguments);
    json_t *command = json_array();
    for (const char *word = arguments; word < arguments + length; word += strlen(word) + 1)
        json_array_append_new(command, json_text(word));
    return command;
}

static json_t *scope_of(const json_t *run) {
    const json_t *scope = json_object_get(run, "scope");
    char unit[96], absence[256];
    text_copy_utf8(unit, sizeof unit, json_get_text(scope, "unit"));
    text_copy_utf8(absence, sizeof absence, json_get_text(scope, "absence"));
    if (!scope)
        return json_null();
    return json_pack("{s:s?, s:b, s:s?}", "unit", *unit ? unit : NULL, "user_manager",
                     json_get_flag(scope, "user_manager"), "absence", *absence ? absence : NULL);
}

static json_t *first_facts(const char *id, uid_t owner, const Target *target, const json_t *run) {
    const Process *main = &target->main;
    json_auto_t *given = json_incref(json_object_get(run, "command")) ?: command_of(main);
    json_t *command = naming_bound_command(given);
    bool is_cgroup = target->cgroup >= 0;
    json_t *facts =
        must(json_pack("{s:s, s:n, s:o, s:o, s:I, s:s, s:i, s:o, s:n, s:n, s:n, s:n, s:o, s:i, s:i, s:o, s:[], s:[]}",
                       "id", id, "parent_id", "name",
                       is_cgroup ? naming_default_name(NULL, strrchr(target->path.path, '/') + 1)
                                 : naming_default_name(command, main->stat.name),
                       "command", command, "owner_uid", (json_int_t)owner, "mode",
                       run         ? "run"
                       : is_cgroup ? "cgroup"
                                   : "watch",
                       "pid", main->pid, "started_unix_s", json_figure(clock_unix_s()), "finished_unix_s", "ended_by",
                       "exit_code", "exit_signal", "restarts", json_whole(fmax(json_get_number(run, "restarts"), 0)),
                       "checkpoints", 0, "survivors", 0, "scope", scope_of(run), "events", "alerts"));
    json_object_update_new(facts, json_pack("{s:n, s:n, s:n, s:o, s:b, s:[], s:{}}", "cause", "user", "rule", "cgroup",
                                            is_cgroup ? json_text(target->path.path) : json_null(), "probe_offered",
                                            json_get_flag(run, "probe"), "probe_notes", "probe_counters"));
    return facts;
}

static Job *create(Guard *guard, uid_t owner, json_t *gids, Target *target, json_t *settings, const json_t *run) {
    char id[16];
    registry_new_id(&guard->registry, id);
    Job *job = job_create(id, registry_account(&guard->registry, owner), first_facts(id, owner, target, run),
                          json_incref(settings));
    admit_processes(guard, job, target);
    job->live->gids = json_incref(gids);
    json_t *terms = config_terms(guard->config, owner, job->live->gids);
    for (size_t i = 0; i < COUNT_OF(current_terms); i++)
        json_object_del(terms, current_terms[i]);
    job_set_fact(job, "terms", terms);
    guard_saw_oom_kill(guard); /* so that older kills are not taken for this job's */
    return job;
}

static int open_target(const Caller *caller, const json_t *body, Target *target, Error *error) {
    const json_t *run = json_object_get(body, "run"), *cgroup = json_object_get(body, "cgroup");
    if (cgroup && (!json_is_string(cgroup) || run || json_object_get(body, "pid")))
        return error_set(error, -EINVAL, "cgroup must be a path, and cannot go with a pid");
    int r = cgroup ? target_of_cgroup(json_string_value(cgroup), target, error)
                   : target_open_process(caller->uid, json_object_get(body, "pid"), &target->main, error);
    if (cgroup && target->cgroup >= 0 && !target_cgroup_belongs_to(target->cgroup, caller->uid))
        return error_set(error, -EPERM,
                         "the cgroup %.200s belongs to another user; watch your process in it by its PID",
                         target->path.path);
    if (r >= 0 && run)
        r = target_open_process(caller->uid, json_object_get(run, "keeper_pid"), &target->keeper, error);
    if (r >= 0 && run && target->main.stat.parent != target->keeper.pid)
        return error_set(error, -EINVAL, "process %d is not a child of its keeper", target->main.pid);
    return r;
}

int admit_job(Guard *guard, const Caller *caller, json_t *body, Job **ret, Error *error) {
    const json_t *run = json_object_get(body, "run");
    json_auto_t *settings = json_copy(body);
    json_object_del(settings, "pid");
    json_object_del(settings, "cgroup");
    json_object_del(settings, "run");
    CLEANUP(target_finish) Target target = TARGET_NONE;
    JobOptions options;
    int r = job_options_parse(settings, &options, error);
    if (r >= 0)
        r = target_check_namespace(caller->pid, error);
    if (r >= 0)
        r = open_target(caller, body, &target, error);
    if (r >= 0)
        r = check_room(guard, caller->uid, &target, error);
    if (r < 0)
        return r;
    if (options.hard_limit && !run)
        return error_set(error, -EINVAL, "--hard-limit needs a job that `leakbrake run` started");

    json_auto_t *gids = target_gids_of_peer(caller->socket);
    if (!gids && json_object_size(guard->config->groups) > 0)
        return error_set(error, -EPERM, "your groups cannot be read, and the administrator's limits depend on them");

    Job *job = *ret = create(guard, caller->uid, gids, &target, settings, run);
    if (run && job->live->tree.members[0].process.stat.forked)
        scans_skip_first(job);
    Text changes = admit_options(guard, job);
    double limit = job_memory(job)->limit;
    if (json_object_get(settings, "limit") && limit < limit_resolve(options.limit, job_total_memory(job)))
        text_append(&changes, "; the limit is at most %s", size_phrase(limit).text);
    if (json_object_get(settings, "gpu_limit") && limit_is_below(job->options.max_gpu_limit, options.gpu_limit, NAN))
        text_append(&changes, "; the GPU limit is at most %s",
                    json_get_text(json_object_get(job->facts, "terms"), "max_gpu_limit"));
    if (changes.text[0])
        job_event(job, "warning", "gets less than it asked for, by the administrator's rules:%s", changes.text + 1);
    look_at_job(guard, job);
    return 0;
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
    json_t *terms = json_object_get(job->facts, "terms");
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

int admit_adopted(Guard *guard, uid_t owner, Target *target, const char *rule_name, json_t *settings, Error *error) {
    int r = check_room(guard, owner, target, error);
    json_auto_t *gids = r < 0 ? NULL : target_gids(target->main.pid);
    if (!gids)
        return r < 0 ? r : error_set(error, -ESRCH, "it has exited");
    Job *job = create(guard, owner, gids, target, settings, NULL);
    json_t *terms = json_object_get(job->facts, "terms");
    if (rule_observes(settings, terms)) {
        json_object_del(terms, "max_limit");
        json_object_del(terms, "max_gpu_limit");
        json_object_set_new(terms, "observe", json_true());
    } else {
        bind_to_rule(job, settings);
    }
    job_set_fact(job, "mode", json_string("adopted"));
    job_set_fact(job, "rule", json_text(rule_name));
    admit_options(guard, job);
    job_event(job, "adopted", "is watched under the rule '%s'%s", rule_name,
              job->options.dry_run ? ", as a dry run" : "");
    return 0;
}

void admit_rule(Guard *guard, Job *job, const char *rule_name, json_t *settings) {
    if (*json_get_text(job->facts, "rule") || rule_observes(settings, json_object_get(job->facts, "terms")) ||
        !bind_to_rule(job, settings))
        return;
    double limit = job_memory(job)->limit;
    job_set_fact(job, "rule", json_text(rule_name));
    Text changes = admit_options(guard, job);
    if (job->state == JOB_RUNNING && changes.text[0])
        ladder_reset(&job->live->ladder);
    if (job_memory(job)->limit < limit)
        text_append(&changes, "; the limit is at most %s", size_phrase(job_memory(job)->limit).text);
    job_event(job, "adopted", "is also under the administrator's rule '%s'%s", rule_name, changes.text);
    archive_keep_unsaved(job);
}

bool admit_is_within_rule(const Job *job, json_t *settings) {
    json_t *terms = json_object_get(job->facts, "terms");
    if (*json_get_text(job->facts, "rule") || rule_observes(settings, terms))
        return true;
    JobOptions rule;
    job_options_under_terms(settings, NULL, &rule, &(Text){""});
    const JobOptions *own = &job->options;
    bool enforces = job_options_enforce(own);
    double total = job_total_memory(job);
    return limit_resolve(rule.limit, total) >= (enforces ? job_memory(job)->limit : INFINITY) &&
           !limit_is_below(rule.gpu_limit, enforces ? own->gpu_limit : (Size){0}, NAN);
}

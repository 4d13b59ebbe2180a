#include "control/admit.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/names.h"
#include "control/terms.h"
#include "guard/inquiry.h"
#include "guard/live.h"
#include "proc/roots.h"
#include "record/naming.h"

static bool is_watched_by(const Job *job, const Target *target) {
    const Record *record = job->record;
    const Tree *tree = &job->live->tree;
    if (target->cgroup >= 0)
        return record->mode == MODE_CGROUP && strcmp(record->cgroup ?: "", target->path.path) == 0;
    const Member *main =
        tree->main_pid == target->main.pid && target->keeper.directory < 0 ? tree_find(tree, tree->main_pid) : NULL;
    return main && main->process.stat.start_ticks == target->main.stat.start_ticks && record->mode == MODE_WATCH;
}

static int check_room(Guard *guard, uid_t owner, const Target *target, Error *error) {
    const Config *config = guard->config;
    int64_t all = 0, own = 0;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        all++;
        own += job->record->owner_uid == owner;
        if (job->record->owner_uid == owner && is_watched_by(job, target))
            return error_set(error, -EBUSY, "%s is already watched as %s; `leakbrake set` changes its options",
                             target->cgroup >= 0 ? "this cgroup" : path_format("process %d", target->main.pid).text,
                             job->record->id);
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
    const char *unit = job->record->scope && job->record->scope->unit ? job->record->scope->unit : "";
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
    if (!target_cgroup_belongs_to(directory, job->record->owner_uid) || !file_exists_at(directory, "cgroup.freeze"))
        file_close(&directory);
    return directory;
}

void admit_processes(Guard *guard, Job *job, Target *target, bool is_empty) {
    int brake_cgroup = open_brake(job, target);
    Tree tree;
    tree_init(&tree, target->main, target->keeper);
    if (target->cgroup >= 0)
        tree_set_cgroup(&tree, &target->path, target->cgroup);
    *target = TARGET_NONE;
    registry_add(&guard->registry, job);
    live_start(guard, job, &tree, brake_cgroup, is_empty);
}

static ScopeNote *scope_of(const json_t *scope) {
    char unit[96], absence[256];
    text_copy_utf8(unit, sizeof unit, json_get_text(scope, "unit"));
    text_copy_utf8(absence, sizeof absence, json_get_text(scope, "absence"));
    ScopeNote *note = must(calloc(1, sizeof *note));
    field_set_text(&note->unit, *unit ? unit : NULL);
    field_set_text(&note->absence, *absence ? absence : NULL);
    note->user_manager = json_get_flag(scope, "user_manager");
    return note;
}

static Record *describe(const Guard *guard, uid_t owner, const Target *target, json_t *settings, json_t *command) {
    char id[JOB_ID_SIZE];
    registry_new_id(&guard->registry, id);
    Record *record = record_create(id, owner);
    bool is_cgroup = target->cgroup >= 0;
    field_set_json(&record->settings, json_incref(settings));
    field_set_json(&record->command, naming_bound_command(command));
    json_auto_t *name = is_cgroup ? naming_default_name(NULL, strrchr(target->path.path, '/') + 1)
                                  : naming_default_name(record->command, target->main.stat.name);
    field_set_text(&record->name, json_string_value(name));
    field_set_text(&record->cgroup, is_cgroup ? target->path.path : NULL);
    record->mode = is_cgroup ? MODE_CGROUP : MODE_WATCH;
    record->pid = target->main.pid;
    return record;
}

static void describe_run(Record *record, const json_t *run) {
    record->mode = MODE_RUN;
    record->restarts = (int)fmin(fmax(json_get_number(run, "restarts"), 0), INT32_MAX);
    record->probe_offered = json_get_flag(run, "probe");
    record->is_native = json_get_flag(run, "native");
    record->allocation_bytes =
        json_get_number(run, "allocation_bytes") > 0 ? json_get_number(run, "allocation_bytes") : NAN;
    char directory[PATH_MAX];
    text_copy_utf8(directory, sizeof directory, json_get_text(run, "directory"));
    field_set_text(&record->directory, *directory ? directory : NULL);
    if (json_object_get(run, "scope"))
        record->scope = scope_of(json_object_get(run, "scope"));
}

static Job *create(Guard *guard, Record *record, json_t *gids, Target *target) {
    Job *job = job_create(record, registry_account(&guard->registry, record->owner_uid));
    admit_processes(guard, job, target, record->mode == MODE_RUN && target->main.stat.forked);
    job->live->gids = json_incref(gids);
    terms_fix(guard, job);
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

int admit_open_main_process(const Caller *caller, const json_t *body) {
    CLEANUP(target_finish) Target target = TARGET_NONE;
    Error ignored;
    return open_target(caller, body, &target, &ignored) < 0 ? -1 : fcntl(target.main.directory, F_DUPFD_CLOEXEC, 0);
}

int admit_job(Guard *guard, const Caller *caller, json_t *body, json_t *command, Job **ret, Error *error) {
    const json_t *run = json_object_get(body, "run");
    if (clock_unix_s() > json_get_number(run, "expires_unix_s"))
        return error_set(error, -EINVAL, "`run` has stopped waiting for this answer");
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

    Record *record = describe(guard, caller->uid, &target, settings, command);
    if (run)
        describe_run(record, run);
    Job *job = *ret = create(guard, record, gids, &target);
    inquiry_note_no_recorder(job, json_get_text(run, "no_recorder"));
    Text changes = terms_apply(guard, job);
    double limit = job_memory(job)->limit;
    if (json_object_get(settings, "limit") && limit < limit_resolve(options.limit, job_total_memory(job)))
        text_append(&changes, "; the limit is at most %s", size_phrase(limit).text);
    if (json_object_get(settings, "gpu_limit") && limit_is_below(job->options.max_gpu_limit, options.gpu_limit, NAN))
        text_append(&changes, "; the GPU limit is at most %s", json_get_text(job->record->terms, "max_gpu_limit"));
    if (changes.text[0])
        job_event(job, EVENT_WARNING, "gets less than it asked for, by the administrator's rules:%s", changes.text + 1);
    return 0;
}

int admit_adopted(Guard *guard, const Adoption *adoption, Target *target, Error *error) {
    int r = check_room(guard, adoption->owner, target, error);
    json_auto_t *gids = r < 0 ? NULL : target_gids(target->main.pid);
    if (!gids)
        return r < 0 ? r : error_set(error, -ESRCH, "it has exited");
    Record *record = describe(guard, adoption->owner, target, adoption->settings, adoption->command);
    record->mode = MODE_ADOPTED;
    field_set_text(&record->rule, adoption->rule_name);
    Job *job = create(guard, record, gids, target);
    terms_take_rule(job);
    terms_apply(guard, job);
    job_event(job, EVENT_ADOPTED, "is watched under the rule '%s'%s", record->rule,
              job->options.dry_run ? ", as a dry run" : "");
    return 0;
}

#include "daemon/admit.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/names.h"
#include "job/naming.h"
#include "sample/roots.h"

#define PROCESS_CLOSED CLEANUP(process_close)

/* A PID from another namespace would name some other process here. */
static int check_namespace(const Caller *caller, Error *error) {
    char text[4096];
    AUTO_CLOSE int theirs = proc_open("%d/status", caller->pid);
    file_reread(theirs, text, sizeof text);
    const char *pids = file_field(text, "NSpid:\t");
    if (caller->pid <= 0 || (pids && pids[strspn(pids, "0123456789")] == '\t'))
        return error_set(error, -EPERM,
                         "you are in another PID namespace than the daemon; use one inside your container");
    return 0;
}

static int open_target(const Caller *caller, const json_t *number, Process *ret, Error *error) {
    json_int_t pid = json_integer_value(number);
    if (pid <= 0 || pid > INT32_MAX)
        return error_set(error, -EINVAL, "pid must be the number of a process");
    PROCESS_CLOSED Process process = PROCESS_NONE;
    int r = process_open((pid_t)pid, &process);
    if (r == -ESRCH)
        return error_set(error, r, "there is no process with PID %lld", pid);
    if (r < 0)
        return error_set(error, r, "process %lld cannot be read: %s", pid, strerror(-r));
    const char *name = process.stat.name;
    if (process_is_zombie(&process))
        return error_set(error, -ESRCH, "process %lld (%s) is a zombie: it has already exited", pid, name);
    if (pid == 1)
        return error_set(error, -EPERM, "PID 1 is the init process, and everything else descends from it");
    if (pid == getpid() || (process.stat.parent == getpid()))
        return error_set(error, -EPERM, "process %lld is leakbrake's own daemon", pid);
    if (!process.status.has_memory)
        return error_set(error, -EPERM, "process %lld (%s) is a kernel thread, or is exiting", pid, name);
    if (process.status.leader != pid)
        return error_set(error, -EINVAL, "%lld is a thread; its process is %d", pid, process.status.leader);
    if (!process_belongs_to(&process, caller->uid) || !process_belongs_to(&process, geteuid()))
        return error_set(error, -EPERM, "process %lld (%s) belongs to another user", pid, name);
    *ret = process;
    process = PROCESS_NONE;
    return 0;
}

static int check_room(const Guard *guard, const Caller *caller, const Process *watched, Error *error) {
    size_t all = 0, own = 0;
    FOR_EACH_LIVE_JOB (job, &guard->registry) {
        all++;
        own += job->owner == caller->uid;
        const Member *twin = watched ? tree_find(&job->live->tree, watched->pid) : NULL;
        if (twin && job->owner == caller->uid && job->live->tree.main_pid == watched->pid &&
            twin->process.stat.start_ticks == watched->stat.start_ticks && json_text_is(job->facts, "mode", "watch"))
            return error_set(error, -EBUSY, "process %d is already watched as %s; `leakbrake set` changes its options",
                             watched->pid, job->id);
    }
    if (all >= REGISTRY_MOST_LIVE || own >= REGISTRY_MOST_LIVE_PER_USER)
        return error_set(error, -EDQUOT, "too many running jobs: a user may have %d, and all users %d",
                         REGISTRY_MOST_LIVE_PER_USER, REGISTRY_MOST_LIVE);
    return 0;
}

/* The path comes from the kernel. The caller only says which scope it expects the process to be in. */
static int open_scope(const Job *job, const Process *main) {
    const char *unit = json_get_text(json_object_get(job->facts, "scope"), "unit");
    CgroupPath cgroup;
    struct stat status;
    if (!text_starts_with(unit, NAME_SCOPE_PREFIX) || cgroup_of_process(main->directory, &cgroup) < 0 || cgroup.v1 ||
        strcmp(strrchr(cgroup.path, '/') + 1, unit) != 0)
        return -1;
    int directory = cgroup_open(&cgroup);
    if (directory < 0 || fstatat(directory, "cgroup.freeze", &status, 0) < 0 ||
        (job->owner != 0 && status.st_uid != job->owner))
        file_close(&directory);
    return directory;
}

void admit_options(const Guard *guard, Job *job, const JobOptions *options) {
    job->options = *options;
    job->options.dry_run = options->dry_run || guard->dry_run;
    job_memory(job)->limit = limit_resolve(options->limit, job_total_memory(job));
    job_limit_gpus(job);
    json_t *name = json_object_get(job->settings, "name"), *labels = json_object_get(job->settings, "labels");
    if (name)
        job_set_fact(job, "name", json_incref(name));
    job_set_fact(job, "labels", labels ? json_incref(labels) : json_object());
}

void admit_processes(Guard *guard, Job *job, Process main, Process keeper) {
    job_go_live(job, main, keeper, open_scope(job, &main));
    registry_add(&guard->registry, job);
    registry_place(&guard->registry, job);
}

static json_t *command_of(const Process *process) {
    char arguments[NAMING_LONGEST_COMMAND];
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

static json_t *first_facts(const char *id, const Caller *caller, const Process *main, const json_t *run) {
    json_t *given = json_object_get(run, "command");
    json_t *command = json_is_array(given) ? naming_bound_command(given) : command_of(main);
    return must(
        json_pack("{s:s, s:n, s:o, s:o, s:I, s:s, s:i, s:o, s:n, s:n, s:n, s:n, s:o, s:i, s:i, s:o, s:[], s:[]}", "id",
                  id, "parent_id", "name", naming_default_name(command, main->stat.name), "command", command,
                  "owner_uid", (json_int_t)caller->uid, "mode", run ? "run" : "watch", "pid", main->pid,
                  "started_unix_s", json_figure(clock_unix_s()), "finished_unix_s", "ended_by", "exit_code",
                  "exit_signal", "restarts", json_whole(fmax(json_get_number(run, "restarts"), 0)), "checkpoints", 0,
                  "survivors", 0, "scope", scope_of(run), "events", "alerts"));
}

int admit_job(Guard *guard, const Caller *caller, json_t *body, Job **ret, Error *error) {
    const json_t *run = json_object_get(body, "run");
    json_auto_t *settings = json_copy(body);
    json_object_del(settings, "pid");
    json_object_del(settings, "run");
    PROCESS_CLOSED Process main = PROCESS_NONE, keeper = PROCESS_NONE;
    JobOptions options;
    int r = job_options_parse(settings, &options, error);
    if (r >= 0)
        r = check_namespace(caller, error);
    if (r >= 0)
        r = open_target(caller, json_object_get(body, "pid"), &main, error);
    if (r >= 0 && run)
        r = open_target(caller, json_object_get(run, "keeper_pid"), &keeper, error);
    if (r >= 0)
        r = check_room(guard, caller, run ? NULL : &main, error);
    if (r < 0)
        return r;
    if (run && main.stat.parent != keeper.pid)
        return error_set(error, -EINVAL, "process %d is not a child of its keeper", main.pid);
    if (options.hard_limit && !run)
        return error_set(error, -EINVAL, "--hard-limit needs a job that `leakbrake run` started");

    char id[16];
    registry_new_id(&guard->registry, id);
    Job *job = job_create(id, caller->uid, first_facts(id, caller, &main, run), json_incref(settings));
    json_object_update_new(job->facts, json_pack("{s:n, s:b, s:[], s:{}}", "cause", "probe_offered",
                                                 json_get_flag(run, "probe"), "probe_notes", "probe_counters"));
    admit_processes(guard, job, main, keeper);
    main = keeper = PROCESS_NONE;
    admit_options(guard, job, &options);
    guard_saw_oom_kill(guard); /* so that older kills are not taken for this job's */
    guard_step(guard, job);
    *ret = job;
    return 0;
}

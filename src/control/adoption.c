#include "control/adoption.h"

#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/background.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "control/admit.h"
#include "control/terms.h"
#include "proc/process_list.h"
#include "proc/roots.h"
#include "record/naming.h"

#define INTERVAL_S 2.0
#define BUDGET 0.02 /* of a core */
/* A rule for a user must not make jobs of their shells and editors. */
#define USUAL_MIN_BYTES (256 * MIB)
#define FIRST_ORDINARY_UID 1000
#define NOBODY 65534
#define MAX_ANCESTORS 64
#define WARNING_INTERVAL_S 600.0

/* Reading a process's arguments can block, so the whole search is beside the loop, on a copy of the rules. */
typedef struct Search {
    Guard *guard;
    json_t *rules, *finds;
    double cpu_s;
} Search;

static double due_s; /* infinite while a search is in flight */

static bool matches_user(const json_t *uids, uid_t uid) {
    for (size_t i = 0; i < json_array_size(uids); i++) {
        json_int_t wanted = json_integer_value(json_array_get(uids, i));
        if (wanted == uid || (wanted < 0 && uid >= FIRST_ORDINARY_UID && uid != NOBODY))
            return true;
    }
    return !uids;
}

static bool matches_command(const char *pattern, int directory) {
    char text[NAMING_MAX_COMMAND];
    ssize_t length = *pattern ? file_read_at(directory, "cmdline", text, sizeof text) : 0;
    for (ssize_t i = 0; i + 1 < length; i++)
        text[i] = (char)(text[i] ?: ' ');
    return !*pattern || (length > 0 && fnmatch(pattern, text, 0) == 0);
}

/* `cgroup` becomes the one that matches: the process's own, or one above it. */
static bool matches_cgroup(const char *pattern, int directory, CgroupPath *cgroup) {
    pattern += text_starts_with(pattern, cgroup_root) ? strlen(cgroup_root) : 0;
    bool has_more = *pattern && cgroup_of_process(directory, cgroup) >= 0;
    while (has_more && fnmatch(pattern, cgroup->path + (*pattern != '/'), FNM_PATHNAME) != 0)
        has_more = cgroup_to_parent(cgroup);
    return has_more || !*pattern;
}

/* Shells and wrappers have the job's words among their own arguments, and so match its patterns too. */
static bool is_wrapper(const char *name) {
    static const char *const names[] = {"sh",           "bash",         "dash",    "zsh",       "fish",     "tcsh",
                                        "tmux: server", "tmux: client", "screen",  "SCREEN",    "sudo",     "su",
                                        "ssh",          "sshd",         "systemd", NAME_CLIENT, NAME_DAEMON};
    return text_find(name, names, COUNT_OF(names)) >= 0 || text_starts_with(name, "lb-");
}

/* A process that was listed between its fork and its exec had its parent's name. Call this after reading its
 * arguments: exec changes the name first. */
static bool has_become_wrapper(int directory) {
    char name[32];
    return file_read_at(directory, "comm", name, sizeof name) <= 0 || is_wrapper(text_trim(name));
}

/* A loader's worker stands for its trainer. The climb ends at a process that has called exec. */
static const ListedProcess *head_of(const ProcessList *process_list, const ListedProcess *entry) {
    for (int depth = 0; depth < MAX_ANCESTORS; depth++) {
        const ListedProcess *parent = process_list_find(process_list, entry->parent);
        ProcessStat stat;
        if (!parent || parent->pid == 1 || parent->uid != entry->uid || is_wrapper(parent->name) ||
            process_peek(entry->pid, &stat) < 0 || !stat.forked)
            break;
        entry = parent;
    }
    return entry;
}

static json_t *read_command(pid_t pid) {
    char arguments[NAMING_MAX_COMMAND];
    AUTO_CLOSE int directory = proc_open("%d", pid);
    ssize_t length = file_read_at(directory, "cmdline", arguments, sizeof arguments);
    return naming_split_command(arguments, length > 0 ? (size_t)length : 0);
}

static void try_rules(Search *search, const ProcessList *process_list, const ListedProcess *entry) {
    const char *name;
    json_t *rule;
    json_object_foreach (search->rules, name, rule) {
        const char *command = json_get_text(rule, "command"), *pattern = json_get_text(rule, "cgroup");
        double min_bytes = json_get_number(rule, "min_memory");
        if (isnan(min_bytes))
            min_bytes = *command || *pattern ? 1 : USUAL_MIN_BYTES;
        if (entry->held < min_bytes || !matches_user(json_object_get(rule, "user"), entry->uid))
            continue;
        AUTO_CLOSE int directory = proc_open("%d", entry->pid);
        CgroupPath cgroup;
        if (!matches_cgroup(pattern, directory, &cgroup) || !matches_command(command, directory) ||
            has_become_wrapper(directory))
            continue;
        bool is_whole = *pattern && !*command;
        const ListedProcess *head = is_whole ? entry : head_of(process_list, entry);
        json_array_append_new(search->finds, json_pack("{s:s, s:o, s:i, s:I, s:I, s:o}", "rule", name, "command",
                                                       read_command(head->pid), "pid", head->pid, "start_ticks",
                                                       (json_int_t)head->start_ticks, "uid", (json_int_t)head->uid,
                                                       "cgroup", json_text(is_whole ? cgroup.path : "")));
        return;
    }
}

static void run_search(void *context) {
    Search *search = context;
    double start_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    AUTO_FREE ProcessList *process_list = process_list_take();
    for (size_t i = 0; process_list && i < process_list->count; i++)
        if (process_list->entries[i].pid > 1 && !is_wrapper(process_list->entries[i].name))
            try_rules(search, process_list, &process_list->entries[i]);
    search->cpu_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start_s;
}

/* The job that already has what was found, or NULL. */
static Job *job_of(const Guard *guard, const json_t *find) {
    const char *cgroup = json_get_text(find, "cgroup");
    if (!*cgroup)
        return registry_find_process(&guard->registry, (pid_t)json_get_number(find, "pid"), NULL);
    FOR_EACH_LIVE_JOB (job, &guard->registry)
        if (strcmp(job->record->cgroup ?: "", cgroup) == 0)
            return job;
    return NULL;
}

static void adopt(Guard *guard, const json_t *find, json_t *rule) {
    static const char *const matchers[] = {"user", "command", "cgroup", "min_memory", "place"};
    json_auto_t *settings = json_deep_copy(rule);
    for (size_t i = 0; i < COUNT_OF(matchers); i++)
        json_object_del(settings, matchers[i]);
    Job *known = job_of(guard, find);
    bool is_same = known && known->live->tree.main_pid == json_get_number(find, "pid");
    if (known && (*json_get_text(find, "cgroup") || (is_same && job_options_enforce(&known->options)))) {
        terms_add_rule(guard, known, json_get_text(find, "rule"), settings);
        return;
    }
    /* The rule must neither limit all that a script has started, nor make a dry run's own options real. So the
     * process gets a job of its own, inside the other. */
    if (known && terms_cover_rule(known, settings))
        return;
    uid_t owner = (uid_t)json_get_number(find, "uid");
    CLEANUP(target_finish) Target target = TARGET_NONE;
    Error error;
    if (target_open_process(owner, json_object_get(find, "pid"), &target.main, &error) < 0 ||
        (double)target.main.stat.start_ticks != json_get_number(find, "start_ticks"))
        return;
    if (*json_get_text(find, "cgroup") && target_of_cgroup(json_get_text(find, "cgroup"), &target, &error) < 0)
        return;
    static double warned_s = -INFINITY;
    Adoption adoption = {owner, json_get_text(find, "rule"), settings, json_object_get(find, "command")};
    if (admit_adopted(guard, &adoption, &target, &error) == -EDQUOT && clock_now_s() - warned_s > WARNING_INTERVAL_S) {
        warned_s = clock_now_s();
        log_line("process %d is not adopted: %s", target.main.pid, error.text);
    }
}

static void finish_search(void *context) {
    AUTO_FREE Search *search = context;
    Guard *guard = search->guard;
    for (size_t i = 0; i < json_array_size(search->finds) && json_equal(search->rules, guard->config->rules); i++) {
        const json_t *find = json_array_get(search->finds, i);
        adopt(guard, find, json_object_get(search->rules, json_get_text(find, "rule")));
    }
    due_s = clock_now_s() + fmax(INTERVAL_S, search->cpu_s / BUDGET);
    json_decref(search->rules);
    json_decref(search->finds);
}

double adoption_due_s(const Guard *guard) {
    return json_object_size(guard->config->rules) > 0 ? due_s : INFINITY;
}

void adoption_tend(Guard *guard, double now_s) {
    if (adoption_due_s(guard) > now_s)
        return;
    Search *search = must(malloc(sizeof *search));
    *search = (Search){guard, json_deep_copy(guard->config->rules), json_array(), 0};
    due_s = INFINITY;
    static Lane lane;
    if (background_run_in(&lane, run_search, finish_search, search) < 0)
        finish_search(search);
}

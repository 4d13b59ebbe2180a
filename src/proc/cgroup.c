#include "proc/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "proc/roots.h"

/* v1 writes "no limit" as the largest number that it has. */
#define V1_UNLIMITED 4e18
#define MAX_CGROUPS_BELOW 256

static bool lists_memory(char *controllers) {
    for (char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "memory") == 0)
            return true;
    return false;
}

int cgroup_of_process(int directory, CgroupPath *ret) {
    char text[8192], *rest = text;
    CgroupPath found = {0};
    file_read_at(directory, "cgroup", text, sizeof text);
    for (char *line; !found.v1 && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        /* ".." means outside our cgroup namespace, where we cannot follow. */
        if (!line || strstr(line, "/..") || strlen(line) >= sizeof found.path)
            continue;
        bool unified = !*controllers;
        found.v1 = lists_memory(controllers);
        if (found.v1 || unified)
            snprintf(found.path, sizeof found.path, "%s", line);
    }
    if (found.path[0] != '/')
        return -ENODATA;
    *ret = found;
    return 0;
}

bool cgroup_to_parent(CgroupPath *cgroup) {
    char *slash = strrchr(cgroup->path, '/');
    if (!slash || strcmp(cgroup->path, "/") == 0)
        return false;
    slash[slash == cgroup->path] = '\0';
    return true;
}

bool cgroup_contains(const CgroupPath *outer, const CgroupPath *inner) {
    size_t length = strlen(outer->path);
    return text_starts_with(inner->path, outer->path) &&
           (length == 1 || inner->path[length] == '/' || inner->path[length] == '\0');
}

int cgroup_open(const CgroupPath *cgroup) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", cgroup_root, cgroup->v1 ? "/memory" : "", cgroup->path);
    return file_open_at(AT_FDCWD, path);
}

/* In a container, a limit on a cgroup above the topmost that we can see shows only in memory.stat. */
static double v1_limit(int directory, const char *file, const char *inherited_key) {
    char stat[8192] = "";
    if (!file_exists_at(directory, "../memory.limit_in_bytes"))
        file_read_at(directory, "memory.stat", stat, sizeof stat);
    return fmin(file_number_at(directory, file), file_field_number(stat, inherited_key, NAN));
}

double cgroup_limit(int directory, bool v1) {
    double limit = v1 ? v1_limit(directory, "memory.limit_in_bytes", "hierarchical_memory_limit ")
                      : fmin(file_number_at(directory, "memory.max"), file_number_at(directory, "memory.high"));
    return limit < V1_UNLIMITED ? limit : INFINITY;
}

/* With a swappiness of 0, a cgroup at its limit kills rather than swaps. In v2 it has the machine's setting. */
static bool may_swap(int directory, bool v1) {
    return (v1 ? file_number_at(directory, "memory.swappiness")
               : file_number_at(AT_FDCWD, path_format("%s/sys/vm/swappiness", proc_root).text)) != 0;
}

int cgroup_read_supply(int directory, bool v1, const Supply *machine, Supply *ret) {
    char stat[8192];
    double limit = cgroup_limit(directory, v1);
    if (limit >= machine->total || file_read_at(directory, "memory.stat", stat, sizeof stat) <= 0)
        return -ENODATA;
    double charged = file_number_at(directory, v1 ? "memory.usage_in_bytes" : "memory.current");
    if (isnan(charged))
        return -ENODATA;
    double droppable = file_field_number(stat, v1 ? "total_active_file " : "active_file ", 0) +
                       file_field_number(stat, v1 ? "total_inactive_file " : "inactive_file ", 0) +
                       file_field_number(stat, "slab_reclaimable ", 0);
    double swap_used =
        v1 ? file_field_number(stat, "total_swap ", 0) : file_number_at(directory, "memory.swap.current");
    double swap_limit = v1 ? v1_limit(directory, "memory.memsw.limit_in_bytes", "hierarchical_memsw_limit ") - limit
                           : file_number_at(directory, "memory.swap.max");
    double machine_swap = machine->swap_free > 0 && may_swap(directory, v1) ? machine->swap_free : 0;
    *ret = (Supply){.total = limit,
                    .available = clamp(limit - charged + droppable, 0, limit),
                    .swap_used = fmax(swap_used, 0),
                    .swap_free = fmax(fmin(swap_limit - swap_used, machine_swap), 0)};
    return 0;
}

int cgroup_read_charge(int directory, Charge *ret) {
    char stat[8192];
    if (file_read_at(directory, "memory.stat", stat, sizeof stat) <= 0)
        return -ENODATA;
    /* A page in the swap cache is counted both as resident and as swapped. */
    double swapped = file_number_at(directory, "memory.swap.current") - file_field_number(stat, "swapcached ", 0);
    *ret = (Charge){.anonymous = file_field_number(stat, "anon ", 0),
                    .shmem = file_field_number(stat, "shmem ", 0),
                    .swapped = fmax(swapped, 0),
                    .frees_lazily = file_field_number(stat, "pglazyfree ", 0) > 0};
    return 0;
}

bool cgroup_is_populated(int directory) {
    char events[256];
    file_read_at(directory, "cgroup.events", events, sizeof events);
    return file_field_number(events, "populated ", 0) > 0;
}

double cgroup_oom_kills(int directory) {
    char events[512];
    file_read_at(directory, "memory.events", events, sizeof events);
    return file_field_number(events, "oom_kill ", NAN);
}

bool cgroup_has_process(const CgroupPath *cgroup, int process_directory) {
    CgroupPath its;
    return cgroup_of_process(process_directory, &its) >= 0 && cgroup_contains(cgroup, &its);
}

/* Its owner can make any number of cgroups below it, so there is an end to how many are entered. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool visit_cgroup(int directory, bool (*visit)(pid_t pid, void *context), void *context, int *cgroups_left) {
    AUTO_FCLOSE FILE *list = file_stream_at(directory, "cgroup.procs");
    for (char line[32]; list && fgets(line, sizeof line, list);)
        if (!visit((pid_t)strtol(line, NULL, 10), context))
            return false;
    AUTO_CLOSEDIR DIR *entries = file_list_at(directory, ".");
    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        bool is_below = entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
        if (is_below && --*cgroups_left < 0)
            return false;
        AUTO_CLOSE int below = is_below ? file_open_at(directory, entry->d_name) : -1;
        if (below >= 0 && !visit_cgroup(below, visit, context, cgroups_left))
            return false;
    }
    return true;
}

bool cgroup_each_process(int directory, bool (*visit)(pid_t pid, void *context), void *context) {
    return visit_cgroup(directory, visit, context, &(int){MAX_CGROUPS_BELOW});
}

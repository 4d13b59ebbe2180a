#include "proc/tree.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/names.h"
#include "proc/features.h"

/* Without lists of children: how many of the latest PIDs a discovery tries, and how many of those it tries again, since
 * a PID is handed out a moment before its process can be seen. */
#define MAX_NEW_PIDS 256
#define RETRIED_PIDS 8

/* Where in `by_pid` that PID is, or belongs. */
static size_t place_of(const Tree *tree, pid_t pid) {
    size_t low = 0;
    for (size_t high = tree->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (tree->members[tree->by_pid[middle]].process.pid < pid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Member *tree_find(const Tree *tree, pid_t pid) {
    size_t place = place_of(tree, pid);
    Member *member = place < tree->count ? &tree->members[tree->by_pid[place]] : NULL;
    return member && member->process.pid == pid ? member : NULL;
}

static void append_member(Tree *tree, const Member *member) {
    size_t place = place_of(tree, member->process.pid);
    memmove(tree->by_pid + place + 1, tree->by_pid + place, (tree->count - place) * sizeof *tree->by_pid);
    tree->by_pid[place] = tree->count;
    memmove(&tree->members[tree->count++], member, sizeof *member);
}

static void add_member(Tree *tree, Process process) {
    Member member = {.process = process, .awaits_term = tree->newcomers_await_term};
    const Member *parent = tree_find(tree, process.stat.parent);
    member.rank = parent ? parent->rank : -1;
    member.share = share_of_newcomer(&process, parent ? &parent->process : NULL, tree->changes == 0);
    if (tree->count == tree->capacity) {
        tree->capacity += 2 + tree->capacity / 16;
        tree->members = must(reallocarray(tree->members, tree->capacity, sizeof member));
        tree->by_pid = must(reallocarray(tree->by_pid, tree->capacity, sizeof *tree->by_pid));
    }
    append_member(tree, &member);
    tree->changes++;
}

void tree_init(Tree *tree, Process main, Process keeper) {
    *tree = (Tree){.main_pid = main.pid,
                   .keeper = keeper,
                   .max_members = TREE_MAX_MEMBERS,
                   .last_scan = {.machine = {.shmem = NAN}},
                   .shm_owner = shm_owner_of(&main)};
    add_member(tree, main);
}

void tree_set_cgroup(Tree *tree, const CgroupPath *path, int directory) {
    tree->cgroup = must(malloc(sizeof *tree->cgroup));
    *tree->cgroup = (TreeCgroup){*path, directory};
}

void tree_include(Tree *tree, Process process) {
    if (process.directory >= 0 && !tree_find(tree, process.pid))
        add_member(tree, process);
    else
        process_close(&process);
}

void tree_finish(Tree *tree) {
    FOR_EACH_MEMBER (member, tree)
        process_close(&member->process);
    process_close(&tree->keeper);
    if (tree->cgroup)
        file_close(&tree->cgroup->directory);
    free(tree->cgroup);
    free(tree->members);
    free(tree->by_pid);
    free(tree->shm_owner.inodes);
    *tree = (Tree){0};
    tree->keeper = PROCESS_NONE;
}

/* False after an exit or an exec. */
static bool has_same_memory(const Process *before, const Process *now) {
    uint64_t old_stack = before->stat.stack_address, new_stack = now->stat.stack_address;
    return now->status.has_memory && before->stat.forked == now->stat.forked &&
           (old_stack == new_stack || old_stack == 0 || new_stack == 0);
}

static Departure departure_of(const Member *member) {
    Departure departure = {member->process.pid, member->rank, "", member->largest_size};
    snprintf(departure.name, sizeof departure.name, "%s", member->process.stat.name);
    return departure;
}

Departure tree_find_departure(const Tree *tree, pid_t pid) {
    const Member *member = tree_find(tree, pid);
    if (member && member->process.status.has_memory)
        return departure_of(member);
    for (size_t age = 1; age <= TREE_DEPARTURES && age <= tree->departure_count; age++)
        if (tree->departures[(tree->departure_count - age) % TREE_DEPARTURES].pid == pid)
            return tree->departures[(tree->departure_count - age) % TREE_DEPARTURES];
    return (Departure){.rank = -1};
}

static void forget_memory(Tree *tree, Member *member) {
    tree->departures[tree->departure_count++ % TREE_DEPARTURES] = departure_of(member);
    const Share *share = &member->share;
    tree->last_scan.departed_shares += share->maybe_shared - share->overcount + share->shmem_claim;
    tree->departed_bytes += member->largest_size;
    tree->changes++;
    member->process.table_bytes = 0;
    member->process.table_inode = 0;
    *member = (Member){.process = member->process,
                       .share = share_of_newcomer(&member->process, NULL, false),
                       .rank = member->rank,
                       .awaits_term = member->awaits_term,
                       .stopped = member->stopped};
}

static void close_gaps(Tree *tree) {
    size_t count = tree->count;
    tree->count = 0;
    for (size_t i = 0; i < count; i++)
        if (tree->members[i].process.directory >= 0)
            append_member(tree, &tree->members[i]);
}

/* What `watch` leaves behind waits for its job's end, so no job must wait for it. */
static bool waits_for_a_job(const Process *process) {
    return strcmp(process->stat.name, NAME_FOLLOWER) == 0 || strcmp(process->stat.name, NAME_ATTACHER) == 0;
}

void tree_refresh(Tree *tree) {
    bool has_gaps = false;
    FOR_EACH_MEMBER (member, tree) {
        Process before = member->process;
        bool gone = process_refresh(&member->process) < 0 || waits_for_a_job(&member->process);
        if (before.status.has_memory && (gone || !has_same_memory(&before, &member->process)))
            forget_memory(tree, member);
        else if (!gone)
            share_follow(&member->share, &before.status, &member->process.status);
        if (gone && member->process.pid == tree->main_pid)
            tree->main_pid = 0;
        if (gone)
            process_close(&member->process);
        has_gaps = has_gaps || gone;
    }
    if (has_gaps)
        close_gaps(tree);
    if (tree->keeper.directory >= 0 && (process_refresh(&tree->keeper) < 0 || process_is_zombie(&tree->keeper)))
        process_close(&tree->keeper);
}

/* A PID that was read from a list may have been reused since, so the process must name a living parent here. */
static bool has_parent_in(Tree *tree, const Process *process) {
    Member *member = tree_find(tree, process->stat.parent);
    const Process *parent = member ? &member->process : &tree->keeper;
    return parent->pid == process->stat.parent && file_exists_at(parent->directory, "stat");
}

static void adopt(Tree *tree, pid_t pid) {
    Process process;
    if (pid == getpid() || tree_find(tree, pid))
        return;
    int r = tree->count < tree->max_members ? process_open(pid, &process) : -EMFILE;
    tree->overflowed = tree->overflowed || r == -EMFILE || r == -ENFILE;
    if (r < 0)
        return;
    bool is_thread = process.status.leader > 0 && process.status.leader != pid;
    if (!is_thread && process.stat.parent != getpid() && !waits_for_a_job(&process) &&
        (has_parent_in(tree, &process) || (tree->cgroup && cgroup_has_process(&tree->cgroup->path, process.directory))))
        add_member(tree, process);
    else
        process_close(&process);
}

static void adopt_children(Tree *tree, int directory) {
    AUTO_CLOSEDIR DIR *tasks = file_list_at(directory, "task");
    AUTO_FREE char *word = NULL;
    size_t size = 0;
    for (struct dirent *task; tasks && (task = readdir(tasks));) {
        char path[sizeof task->d_name + 16];
        snprintf(path, sizeof path, "%s/children", task->d_name);
        AUTO_FCLOSE FILE *children = task->d_name[0] == '.' ? NULL : file_stream_at(dirfd(tasks), path);
        while (children && getdelim(&word, &size, ' ', children) > 0)
            adopt(tree, (pid_t)strtol(word, NULL, 10));
    }
}

static bool adopt_listed(pid_t pid, void *tree) {
    adopt(tree, pid);
    return true;
}

/* For kernels that were built without the lists of children. */
static void adopt_new_pids(Tree *tree) {
    long last = machine_last_pid(), first = tree->last_pid + 1 - RETRIED_PIDS;
    if (tree->last_pid > last || first < last - MAX_NEW_PIDS)
        first = last - MAX_NEW_PIDS;
    tree->last_pid = last;
    ProcessStat stat;
    for (pid_t pid = first > 1 ? (pid_t)first : 1; pid <= last; pid++)
        if (process_peek(pid, &stat) >= 0 && stat.parent > 0 &&
            (stat.parent == tree->keeper.pid || tree_find(tree, stat.parent)))
            adopt(tree, pid);
}

static void adopt_listed_children(Tree *tree, const ProcessList *by_parent, pid_t parent) {
    for (size_t i = process_list_first_child(by_parent, parent);
         i < by_parent->count && by_parent->entries[i].parent == parent; i++)
        adopt(tree, by_parent->entries[i].pid);
}

void tree_discover_in(Tree *tree, const ProcessList *by_parent) {
    if (tree->keeper.directory >= 0)
        adopt_listed_children(tree, by_parent, tree->keeper.pid);
    for (size_t next = 0; next < tree->count; next++)
        adopt_listed_children(tree, by_parent, tree->members[next].process.pid);
}

size_t tree_discover(Tree *tree) {
    size_t before = tree->count, next = 0;
    tree->overflowed = false;
    if (tree->cgroup)
        cgroup_each_process(tree->cgroup->directory, adopt_listed, tree);
    if (!feature_is_there(FEATURE_CHILDREN)) {
        adopt_new_pids(tree);
        return tree->count - before;
    }
    /* The keeper comes last: a member that exits during the walk hands its children to it. */
    do {
        for (; next < tree->count; next++)
            adopt_children(tree, tree->members[next].process.directory);
        adopt_children(tree, tree->keeper.directory);
    } while (next < tree->count);
    return tree->count - before;
}

void tree_set_rank(Tree *tree, Member *member, int rank) {
    int before = member->rank;
    AUTO_FREE bool *is_below = must(calloc(tree->count, sizeof *is_below));
    is_below[member - tree->members] = true;
    for (Member *other = member; other < tree->members + tree->count && rank != before; other++) {
        const Member *parent = tree_find(tree, other->process.stat.parent);
        bool *mark = &is_below[other - tree->members];
        *mark = *mark || (parent && is_below[parent - tree->members] && other->rank == before);
        other->rank = *mark ? rank : other->rank;
    }
}

size_t tree_count_alive(const Tree *tree) {
    size_t alive = 0;
    FOR_EACH_MEMBER (member, tree)
        alive += !process_is_zombie(&member->process);
    return alive;
}

bool member_is_ours(const Member *member) {
    const char *name = member->process.stat.name;
    return !strcmp(name, NAME_CLIENT) || !strcmp(name, NAME_KEEPER) || !strcmp(name, NAME_SIGCHECK) ||
           !strcmp(name, NAME_SYMBOLS);
}

/* The processes of one job. A process that has been seen stays a member, wherever it is re-parented. */
#pragma once

#include "proc/cgroup.h"
#include "proc/machine.h"
#include "proc/process.h"
#include "proc/process_list.h"
#include "proc/share.h"
#include "proc/shm_files.h"

#define TREE_MAX_MEMBERS 4096
#define MEMBER_PAST_SIZES 16
#define TREE_DEPARTURES 16

/* Of a process that has called exec, as its arguments show. */
typedef enum Role { ROLE_UNKNOWN, ROLE_PROGRAM, ROLE_PYTHON_WORKER } Role;

typedef struct Member {
    Process process;
    Share share;
    float past_sizes[MEMBER_PAST_SIZES]; /* see guard/phases.c; 0 from before it was born */
    double largest_size;
    double gpu_bytes, descriptors;
    int same_counts, counts_to_skip; /* of its descriptors */
    double marks[2], gpu_marks[2];   /* what it held at two earlier times, to tell which member grows */
    int rank;                        /* in a distributed job: its own, or that of the rank that it works for; else -1 */
    bool is_identified;              /* its environment has been asked for since it last called exec */
    Role role;
    uint64_t python_handlers;  /* the signals that its probe says it handles, as a mask */
    bool has_own_term_handler; /* in Python, and not one that came with a fork */
    double size_at_term;
    bool awaits_term; /* the job has had its TERM, and this member has been spared so far */
    bool stopped;     /* by us */
} Member;

typedef struct TreeCgroup {
    CgroupPath path;
    int directory;
} TreeCgroup;

/* What the last scan found of the job as a whole. */
typedef struct LastScan {
    double bytes; /* the least of the job's lower bound since then */
    double shmem, shmem_files;
    double cpu_s;
    double departed_shares; /* pages of members that have gone since, which others may still have */
    bool must_seek_files;   /* even if the machine's shared memory has not changed */
    MachineCounters machine;
} LastScan;

/* A member that has exited, or has called exec. */
typedef struct Departure {
    pid_t pid;
    int rank;
    char name[16];
    double largest_size;
} Departure;

typedef struct Tree {
    pid_t main_pid;
    Process keeper;  /* the part of `run` that adopts orphans; not a member, and not open for `watch` */
    Member *members; /* parents before their children */
    size_t *by_pid;  /* their places, in the order of their PIDs */
    size_t count, capacity;
    LastScan last_scan;
    ShmOwner shm_owner;
    double departed_bytes;                 /* the sum of the largest sizes of all members that have gone */
    Departure departures[TREE_DEPARTURES]; /* the latest of those */
    size_t departure_count;
    uint64_t changes; /* counts every arrival, exec and exit */
    size_t max_members;
    long last_pid; /* of the machine, at the last discovery */
    bool overflowed;
    bool newcomers_await_term;
    struct TreeCgroup *cgroup; /* all of whose processes are members, or NULL */
} Tree;

#define FOR_EACH_MEMBER(member, tree)                                                                                  \
    for (Member *member = (tree)->members; member != (tree)->members + (tree)->count; member++)

/* Takes over both processes. `keeper` may be PROCESS_NONE. */
void tree_init(Tree *tree, Process main, Process keeper);
void tree_finish(Tree *tree);

/* Takes over the cgroup's directory. */
void tree_set_cgroup(Tree *tree, const CgroupPath *path, int directory);

/* Takes over a process that is known to belong, whoever its parent is now. It may be PROCESS_NONE. */
void tree_include(Tree *tree, Process process);

/* Reads each member's counters again, and drops those that have been reaped. */
void tree_refresh(Tree *tree);

/* Adds new descendants, and returns how many. The calling process is never one. On a kernel without lists of children
 * it tries only the latest PIDs, and the rest need tree_discover_in. */
size_t tree_discover(Tree *tree);

/* The same, from a list of all processes that is sorted by parent. */
void tree_discover_in(Tree *tree, const ProcessList *by_parent);

Member *tree_find(const Tree *tree, pid_t pid);

/* What was last known of a process that has just exited. Its PID is 0 if it was never seen. */
Departure tree_find_departure(const Tree *tree, pid_t pid);

/* Gives the rank to a member, and to those below it that had the same as it. */
void tree_set_rank(Tree *tree, Member *member, int rank);

/* Members that are not zombies. */
size_t tree_count_alive(const Tree *tree);

/* A part of a `leakbrake run` that was started inside this job. */
bool member_is_ours(const Member *member);

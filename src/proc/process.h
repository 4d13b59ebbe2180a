/* One process, held by its /proc directory: that descriptor never comes to mean another process with the same PID. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

typedef struct ProcessStat {
    char name[32];
    char state;
    pid_t parent, group, session;
    bool has_terminal;
    bool forked; /* and has not called exec since, so it may share its parent's pages */
    long threads, resident_pages;
    double faults, reaped_faults;
    double cpu_s; /* with that of the children that it has reaped */
    uint64_t start_ticks;
    uint64_t stack_address; /* new at each exec and kept by fork; 0 if we may not read it */
} ProcessStat;

typedef struct ProcessStatus {
    uid_t real_uid, saved_uid;
    pid_t leader;    /* of its threads */
    bool has_memory; /* zombies and kernel threads have none */
    double anonymous, shared, swapped;
    double mapped_files, libraries; /* resident pages of files; the size of the libraries' code */
    uint64_t caught, ignored;       /* bit n - 1 stands for signal n */
} ProcessStatus;

typedef struct Process {
    pid_t pid;
    int directory;
    int stat_fd, status_fd; /* -1 once descriptors are getting short; the files are then opened for each read */
    ProcessStat stat;
    ProcessStatus status;
    unsigned status_age; /* in refreshes */
    /* The recorder's table is ours, and is left out of `status`. */
    double table_bytes;
    ino_t table_inode;
} Process;

#define PROCESS_NONE ((Process){.directory = -1, .stat_fd = -1, .status_fd = -1})

/* Opens and reads a process. -ESRCH if there is none. */
int process_open(pid_t pid, Process *ret);
void process_close(Process *process);

/* Reads the cheap counters again; the status only if its memory has moved, and now and then. -ESRCH once it has been
 * reaped. */
int process_refresh(Process *process);

int process_refresh_status(Process *process);
int process_read_status(int status_fd, ProcessStatus *ret);

/* Whether so few descriptors are left that they are kept for callers, the store and the brakes. */
bool process_fd_is_scarce(int fd);

/* A look at a process that is not kept. */
int process_peek(pid_t pid, ProcessStat *ret);

/* It has exited, and waits to be reaped. */
bool process_is_zombie(const Process *process);

/* Whether `uid` could signal it with kill(2). */
bool process_belongs_to(const Process *process, uid_t uid);

/* Whether its group has no parent elsewhere in its session: no shell that could continue it after a stop. */
bool process_group_is_orphaned(const ProcessStat *stat);

/* What it holds if none of its pages is shared. */
static inline double process_held(const ProcessStatus *status) {
    return status->anonymous + status->shared + status->swapped;
}

static inline bool signal_in_mask(uint64_t mask, int signal) {
    return (mask >> (signal - 1)) & 1;
}

/* NAN if they cannot be listed. */
double process_count_descriptors(const Process *process);

/* The soft limit on the line of /proc/PID/limits with this title. Infinite if there is none. */
double process_limit(const Process *process, const char *title);

/* By the program that it runs, since a script gives the process its own name. */
bool process_is_shell(const Process *process);

/* The descriptors of the process with this /proc directory whose path starts with `prefix`. Returns how many were
 * found, up to `max_count`, or a negative errno. */
int process_find_descriptors(int directory, const char *prefix, int *fds, int max_count);

/* Whose processes we can signal: 0 for everybody's, as root or with CAP_KILL, and otherwise our own uid. */
uid_t process_own_rights(void);

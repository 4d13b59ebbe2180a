/* Files in shared memory that belong to a job. While nobody maps them, they are in no process's counters. */
#pragma once

#include "proc/process.h"

#define SHM_MAX_FILES 65536

typedef struct ShmOwner {
    uid_t uid;
    double started_unix_s; /* older files are not the job's */
    ino_t *inodes;         /* of files in /dev/shm that it is known to have made */
    size_t inode_count;
} ShmOwner;

typedef struct ShmFile {
    dev_t device;
    ino_t inode;
    double bytes;
    bool was_made; /* by the job, so it counts also once the job has closed it */
} ShmFile;

typedef struct ShmFiles {
    ShmFile *all; /* by device and inode; release it with free() */
    size_t count;
    double bytes;
    double untied_bytes; /* in new files of the same user that cannot be tied to the job */
} ShmFiles;

ShmOwner shm_owner_of(const Process *main);
void shm_owner_add(ShmOwner *owner, ino_t inode);

/* Those that the job made, that a library named after one of these PIDs, or that are open for writing and not mapped.
 * Sorts the PIDs and the owner's inodes. May block; safe in any thread. */
ShmFiles shm_files_find(ShmOwner *owner, pid_t *pids, size_t pid_count);

bool shm_files_have(const ShmFiles *files, dev_t device, ino_t inode);

#include "proc/shm_files.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "proc/roots.h"
#include "proc/smaps.h"

#define MAX_LISTED ((size_t)4 * SHM_MAX_FILES)
#define MAX_DEPTH 4
#define BLOCK_BYTES 512.0
/* Containers may share a /dev/shm, and each has the low PIDs. */
#define MIN_PID_IN_NAME 1000
/* A process's start and a file's birth are both known only to a tick. */
#define BIRTH_TOLERANCE_S 0.02

typedef struct Search {
    const ShmOwner *owner;
    const pid_t *pids;
    size_t pid_count;
    size_t listed;
    ShmFiles open, found;
} Search;

ShmOwner shm_owner_of(const Process *main) {
    double age_s = clock_seconds(CLOCK_BOOTTIME) - (double)main->stat.start_ticks / (double)sysconf(_SC_CLK_TCK);
    return (ShmOwner){.uid = main->status.real_uid, .started_unix_s = clock_unix_s() - age_s - BIRTH_TOLERANCE_S};
}

void shm_owner_add(ShmOwner *owner, ino_t inode) {
    if (owner->inode_count == SHM_MAX_FILES)
        return;
    if (owner->inode_count % 64 == 0)
        owner->inodes = must(reallocarray(owner->inodes, owner->inode_count + 64, sizeof inode));
    owner->inodes[owner->inode_count++] = inode;
}

static int by_pid(const void *left, const void *right) {
    return *(const pid_t *)left - *(const pid_t *)right;
}

static int by_inode(const void *left, const void *right) {
    ino_t a = *(const ino_t *)left, b = *(const ino_t *)right;
    return (a > b) - (a < b);
}

static int by_identity(const void *left, const void *right) {
    const ShmFile *a = left, *b = right;
    return a->device != b->device ? (a->device > b->device) - (a->device < b->device) : by_inode(&a->inode, &b->inode);
}

static ShmFile *find_file(const ShmFiles *files, dev_t device, ino_t inode) {
    ShmFile key = {.device = device, .inode = inode};
    return files->count > 0 ? bsearch(&key, files->all, files->count, sizeof key, by_identity) : NULL;
}

bool shm_files_have(const ShmFiles *files, dev_t device, ino_t inode) {
    return find_file(files, device, inode) != NULL;
}

static void add_file(ShmFiles *files, const struct statx *status, bool was_made) {
    if (files->count == SHM_MAX_FILES)
        return;
    if (files->count % 64 == 0)
        files->all = must(reallocarray(files->all, files->count + 64, sizeof(ShmFile)));
    files->all[files->count++] = (ShmFile){makedev(status->stx_dev_major, status->stx_dev_minor), status->stx_ino,
                                           BLOCK_BYTES * (double)status->stx_blocks, was_made};
}

/* Sorts them, and keeps each once. */
static void settle(ShmFiles *files) {
    if (files->count > 0)
        qsort(files->all, files->count, sizeof(ShmFile), by_identity);
    size_t kept = 0;
    files->bytes = 0;
    for (size_t i = 0; i < files->count; i++) {
        if (kept > 0 && by_identity(&files->all[kept - 1], &files->all[i]) == 0) {
            files->all[kept - 1].was_made |= files->all[i].was_made;
        } else {
            files->bytes += files->all[i].bytes;
            files->all[kept++] = files->all[i];
        }
    }
    files->count = kept;
}

static bool read_file(int directory, const char *name, int flags, struct statx *ret) {
    return statx(directory, name, flags | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME, ret) == 0;
}

/* tmpfs keeps no time of birth before Linux 5.18. There, the time of the last change has to do. */
static bool is_new(const ShmOwner *owner, const struct statx *status) {
    const struct statx_timestamp *time = status->stx_mask & STATX_BTIME ? &status->stx_btime : &status->stx_mtime;
    return (double)time->tv_sec + 1e-9 * time->tv_nsec >= owner->started_unix_s;
}

static void find_open(Search *search, pid_t pid) {
    AUTO_CLOSE int process = proc_open("%d", pid);
    AUTO_CLOSEDIR DIR *list = file_list_at(process, "fd");
    for (struct dirent *entry; list && search->listed++ < MAX_LISTED && (entry = readdir(list));) {
        char target[16] = "";
        struct stat link; /* its mode tells how the file was opened */
        struct statx status;
        if (readlinkat(dirfd(list), entry->d_name, target, sizeof target - 1) > 0 &&
            (text_starts_with(target, "/memfd:") || text_starts_with(target, "/dev/shm/")) &&
            fstatat(dirfd(list), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 && link.st_mode & S_IWUSR &&
            read_file(dirfd(list), entry->d_name, 0, &status) && S_ISREG(status.stx_mode) &&
            is_new(search->owner, &status))
            /* Whoever reads a file as well may only have attached to it. */
            add_file(&search->open, &status, !(link.st_mode & S_IRUSR) && status.stx_nlink > 0);
    }
}

/* A file that the job maps may be another program's, of which it reads only a part. So only what it maps of that
 * counts, and the scan finds that by itself. */
static void leave_out_mapped(Search *search, pid_t pid) {
    AUTO_CLOSE int process = proc_open("%d", pid);
    AUTO_FCLOSE FILE *maps = file_stream_at(process, "maps");
    AUTO_FREE char *line = NULL;
    Mapping mapping;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        ShmFile *file =
            smaps_parse_shmem(line, &mapping) ? find_file(&search->open, mapping.device, mapping.inode) : NULL;
        if (file && !file->was_made)
            file->bytes = 0;
    }
}

/* PyTorch, multiprocessing and joblib put their PID in the name. Any other number in a name may be anything. */
static bool names_a_member(const Search *search, const char *name) {
    static const char *const prefixes[] = {"torch_", "pym-", "joblib_memmapping_folder_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char *end = "";
        long number = text_starts_with(name, prefixes[i]) ? strtol(name + strlen(prefixes[i]), &end, 10) : 0;
        if ((*end == '_' || *end == '-') && number >= MIN_PID_IN_NAME && number <= INT32_MAX &&
            bsearch(&(pid_t){(pid_t)number}, search->pids, search->pid_count, sizeof(pid_t), by_pid))
            return true;
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void find_named(Search *search, int parent, const char *name, int depth, bool is_in_own_directory) {
    const ShmOwner *owner = search->owner;
    AUTO_CLOSE int directory = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (depth ? O_NOFOLLOW : 0));
    AUTO_CLOSEDIR DIR *list = file_list_at(directory, ".");
    for (struct dirent *entry; list && search->listed++ < MAX_LISTED && (entry = readdir(list));) {
        struct statx status;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
            !read_file(directory, entry->d_name, AT_SYMLINK_NOFOLLOW, &status) || status.stx_uid != owner->uid)
            continue;
        bool is_named = is_new(owner, &status) && (is_in_own_directory || names_a_member(search, entry->d_name));
        /* A mount of the user's own could make us wait for ever. */
        if (S_ISDIR(status.stx_mode) && depth < MAX_DEPTH && status.stx_ino == entry->d_ino)
            find_named(search, directory, entry->d_name, depth + 1, is_named);
        if (!S_ISREG(status.stx_mode) || !is_new(owner, &status))
            continue;
        if (is_named || (owner->inode_count > 0 &&
                         bsearch(&(ino_t){status.stx_ino}, owner->inodes, owner->inode_count, sizeof(ino_t), by_inode)))
            add_file(&search->found, &status, true);
        else if (!shm_files_have(&search->open, makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino))
            search->found.untied_bytes += BLOCK_BYTES * (double)status.stx_blocks;
    }
}

ShmFiles shm_files_find(ShmOwner *owner, pid_t *pids, size_t pid_count) {
    Search search = {.owner = owner, .pids = pids, .pid_count = pid_count};
    qsort(pids, pid_count, sizeof *pids, by_pid);
    if (owner->inode_count > 0)
        qsort(owner->inodes, owner->inode_count, sizeof(ino_t), by_inode);
    for (size_t i = 0; i < pid_count; i++)
        find_open(&search, pids[i]);
    settle(&search.open);
    for (size_t i = 0; i < pid_count && search.open.count > 0; i++)
        leave_out_mapped(&search, pids[i]);
    find_named(&search, AT_FDCWD, path_format("%s/shm", dev_root).text, 0, false);

    ShmFiles files = search.found;
    files.all = must(reallocarray(files.all, files.count + search.open.count + 1, sizeof(ShmFile)));
    for (size_t i = 0; i < search.open.count; i++)
        if (search.open.all[i].bytes > 0 || search.open.all[i].was_made)
            files.all[files.count++] = search.open.all[i];
    free(search.open.all);
    settle(&files);
    return files;
}

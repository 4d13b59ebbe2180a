#include "proc/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "proc/features.h"
#include "proc/roots.h"

#define PF_FORKNOEXEC 0x40
#define BUSY_STATUS_AGE 16
#define IDLE_STATUS_AGE 128
#define SPARE_FDS 256
/* The list of groups comes before the memory lines, and may have 65536 entries. */
#define MAX_STATUS (1 << 20)

/* strtoll would cost as much as the read itself. No field that we use is negative. */
static long long take_number(char **cursor) {
    uint64_t number = 0;
    char *at = *cursor;
    while (*at == ' ' || *at == '-')
        at++;
    for (; *at >= '0' && *at <= '9'; at++)
        number = 10 * number + (uint64_t)(*at - '0');
    *cursor = at;
    return (long long)(number & (UINT64_MAX >> 4));
}

static int read_stat(int fd, ProcessStat *ret) {
    char text[1024];
    if (file_reread(fd, text, sizeof text) <= 0)
        return -ESRCH;
    /* The name may hold spaces and brackets of its own. */
    char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || strlen(close) < 4)
        return -EBADMSG;
    long long field[29]; /* numbered as in proc(5) */
    char *cursor = close + 3;
    for (size_t i = 4; i < COUNT_OF(field); i++)
        field[i] = take_number(&cursor);
    *ret = (ProcessStat){
        .state = close[2],
        .parent = (pid_t)field[4],
        .group = (pid_t)field[5],
        .session = (pid_t)field[6],
        .has_terminal = field[7] != 0,
        .forked = field[9] & PF_FORKNOEXEC,
        .faults = (double)field[10],
        .reaped_faults = (double)field[11],
        .cpu_s = (double)(field[14] + field[15] + field[16] + field[17]) / (double)sysconf(_SC_CLK_TCK),
        .threads = (long)field[20],
        .resident_pages = (long)field[24],
        .start_ticks = (uint64_t)field[22],
        .stack_address = (uint64_t)field[28],
    };
    size_t length = (size_t)(close - open - 1);
    memcpy(ret->name, open + 1, length < sizeof ret->name ? length : sizeof ret->name - 1);
    return 0;
}

static uint64_t signal_mask(const char *text, const char *key) {
    const char *field = feature_is_there(FEATURE_SIGNAL_MASKS) ? file_field(text, key) : NULL;
    return field ? strtoull(field, NULL, 16) : 0;
}

int process_read_status(int status_fd, ProcessStatus *ret) {
    char usual[4096], *text = usual;
    AUTO_FREE char *large = NULL;
    ssize_t length = file_reread(status_fd, usual, sizeof usual);
    if (length == sizeof usual - 1 && (large = malloc(MAX_STATUS)))
        length = file_reread(status_fd, text = large, MAX_STATUS);
    char *uids = length > 0 ? (char *)file_field(text, "Uid:") : NULL;
    if (!uids)
        return -ESRCH;
    uid_t ids[3];
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = (uid_t)strtoul(uids, &uids, 10);
    /* gVisor and Linux before 4.5 have only the total, with mapped files in it. */
    bool has_kinds = feature_is_there(FEATURE_PSS);
    *ret = (ProcessStatus){
        .real_uid = ids[0],
        .saved_uid = ids[2],
        .leader = (pid_t)fmin(file_field_number(text, "Tgid:", 0), INT32_MAX),
        .has_memory = file_field(text, "VmRSS:") != NULL,
        .anonymous = KIB * file_field_number(text, has_kinds ? "RssAnon:" : "VmRSS:", 0),
        .shared = has_kinds ? KIB * file_field_number(text, "RssShmem:", 0) : 0,
        .mapped_files = KIB * file_field_number(text, "RssFile:", 0),
        .libraries = KIB * file_field_number(text, "VmLib:", 0),
        .swapped = KIB * file_field_number(text, "VmSwap:", 0),
        .caught = signal_mask(text, "SigCgt:"),
        .ignored = signal_mask(text, "SigIgn:"),
    };
    return 0;
}

/* When the first thread exits before the others, its status shows no memory, but theirs does. */
static void read_status_of_other_thread(Process *process) {
    AUTO_CLOSEDIR DIR *tasks = file_list_at(process->directory, "task");
    for (struct dirent *task; tasks && !process->status.has_memory && (task = readdir(tasks));) {
        char path[sizeof task->d_name + 8];
        snprintf(path, sizeof path, "%s/status", task->d_name);
        AUTO_CLOSE int fd = file_open_at(dirfd(tasks), path);
        process_read_status(fd, &process->status);
    }
}

int process_refresh_status(Process *process) {
    AUTO_CLOSE int fd = process->status_fd < 0 ? file_open_at(process->directory, "status") : -1;
    int r = fd == -EMFILE ? fd : process_read_status(fd >= 0 ? fd : process->status_fd, &process->status);
    if (r >= 0)
        process->status.shared = fmax(process->status.shared - process->table_bytes, 0);
    return r;
}

static int refresh_stat(Process *process) {
    AUTO_CLOSE int fd = process->stat_fd < 0 ? file_open_at(process->directory, "stat") : -1;
    return fd == -EMFILE ? fd : read_stat(fd >= 0 ? fd : process->stat_fd, &process->stat);
}

int process_refresh(Process *process) {
    /* In this order, a process that execs between the two reads is never taken to own what it had inherited. */
    ProcessStat before = process->stat;
    const ProcessStat *now = &process->stat;
    int r = refresh_stat(process);
    bool is_same = now->resident_pages > 0 && now->resident_pages == before.resident_pages &&
                   now->faults == before.faults && now->forked == before.forked;
    if (r >= 0 && is_same && ++process->status_age < (now->cpu_s == before.cpu_s ? IDLE_STATUS_AGE : BUSY_STATUS_AGE))
        return 0;
    process->status_age = (unsigned)process->pid % BUSY_STATUS_AGE; /* so that not all are due at once */
    if (r >= 0)
        r = process_refresh_status(process);
    if (r >= 0 && process->stat.state == 'Z' && process->stat.threads > 1)
        read_status_of_other_thread(process);
    return r == -EMFILE ? 0 : r; /* it has not gone just because we cannot look */
}

static double max_fds(void) {
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 ? (double)files.rlim_cur : INFINITY;
}

bool process_fd_is_scarce(int fd) {
    double limit = max_fds();
    return fd >= limit - fmin(limit / 4, SPARE_FDS);
}

int process_open(pid_t pid, Process *ret) {
    Process process = PROCESS_NONE;
    process.pid = pid;
    int r = process.directory = proc_open("%d", pid);
    if (r >= 0)
        r = process.stat_fd = file_open_at(process.directory, "stat");
    if (r >= 0)
        r = process.status_fd = file_open_at(process.directory, "status");
    if (r >= 0)
        r = process_fd_is_scarce(process.status_fd) ? -EMFILE : process_refresh(&process);
    if (r < 0) {
        process_close(&process);
        return r == -ENOENT ? -ESRCH : r;
    }
    /* As descriptors run short, a file is opened for each read instead; first the one that is read less often. */
    double used = process.status_fd / max_fds();
    if (used > 1.0 / 8)
        file_close(&process.status_fd);
    if (used > 5.0 / 8)
        file_close(&process.stat_fd);
    *ret = process;
    return 0;
}

void process_close(Process *process) {
    file_close(&process->directory);
    file_close(&process->stat_fd);
    file_close(&process->status_fd);
}

int process_peek(pid_t pid, ProcessStat *ret) {
    AUTO_CLOSE int fd = proc_open("%d/stat", pid);
    return read_stat(fd, ret);
}

bool process_is_zombie(const Process *process) {
    return (process->stat.state == 'Z' || process->stat.state == 'X') && process->stat.threads <= 1;
}

bool process_belongs_to(const Process *process, uid_t uid) {
    return uid == 0 || uid == process->status.real_uid || uid == process->status.saved_uid;
}

bool process_group_is_orphaned(const ProcessStat *stat) {
    ProcessStat ancestor = *stat;
    while (ancestor.group == stat->group)
        if (ancestor.parent <= 0 || process_peek(ancestor.parent, &ancestor) < 0)
            return true;
    return ancestor.session != stat->session;
}

double process_count_descriptors(const Process *process) {
    AUTO_CLOSEDIR DIR *list = file_list_at(process->directory, "fd");
    if (!list)
        return NAN;
    double count = 0;
    for (struct dirent *entry; (entry = readdir(list));)
        count += entry->d_name[0] != '.';
    return count;
}

double process_limit(const Process *process, const char *title) {
    char text[2048];
    file_read_at(process->directory, "limits", text, sizeof text);
    double limit = file_field_number(text, title, 0); /* "unlimited" reads as 0 too */
    return limit > 0 ? limit : INFINITY;
}

bool process_is_shell(const Process *process) {
    static const char *const shells[] = {"sh",  "bash",  "dash", "ash",  "busybox", "zsh",
                                         "ksh", "ksh93", "mksh", "fish", "csh",     "tcsh"};
    char path[PATH_MAX] = "";
    char *slash = readlinkat(process->directory, "exe", path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    /* After an upgrade of the shell, " (deleted)" follows its name. */
    const char *name = slash ? strsep(&(char *){slash + 1}, " ") : process->stat.name;
    return text_find(name, shells, COUNT_OF(shells)) >= 0;
}

int process_find_descriptors(int directory, const char *prefix, int *fds, int max_count) {
    AUTO_CLOSEDIR DIR *list = file_list_at(directory, "fd");
    if (!list)
        return -EACCES;
    int count = 0;
    for (struct dirent *entry; count < max_count && (entry = readdir(list));) {
        char target[64] = "";
        if (readlinkat(dirfd(list), entry->d_name, target, sizeof target - 1) > 0 && text_starts_with(target, prefix))
            fds[count++] = (int)strtol(entry->d_name, NULL, 10);
    }
    return count;
}

uid_t process_own_rights(void) {
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3}, sets);
    return sets[0].effective & 1U << CAP_KILL ? 0 : geteuid();
}

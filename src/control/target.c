#include "control/target.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "proc/roots.h"

#define MAX_STATUS (1 << 20)
#define MAX_GIDS 65536

void target_finish(Target *target) {
    process_close(&target->main);
    process_close(&target->keeper);
    file_close(&target->cgroup);
}

/* Release it with free(). */
static char *read_status(pid_t pid) {
    char *text = must(malloc(MAX_STATUS));
    AUTO_CLOSE int fd = proc_open("%d/status", pid);
    file_reread(fd, text, MAX_STATUS);
    return text;
}

int target_check_namespace(pid_t caller, Error *error) {
    AUTO_FREE char *text = read_status(caller);
    const char *pids = file_field(text, "NSpid:\t");
    if (caller <= 0 || (pids && pids[strspn(pids, "0123456789")] == '\t'))
        return error_set(error, -EPERM,
                         "you are in another PID namespace than the daemon; use one inside your container");
    return 0;
}

json_t *target_gids(pid_t pid) {
    AUTO_FREE char *text = read_status(pid);
    const char *real = file_field(text, "Gid:");
    json_t *gids = real ? json_pack("[I]", strtoll(real, NULL, 10)) : NULL;
    for (char *at = (char *)file_field(text, "Groups:"); gids && at && *(at += strspn(at, " \t")) >= '0' && *at <= '9';)
        json_array_append_new(gids, json_integer(strtoll(at, &at, 10)));
    return gids;
}

json_t *target_gids_of_peer(int socket) {
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return NULL;
    socklen_t size = MAX_GIDS * sizeof(gid_t);
    AUTO_FREE gid_t *groups = must(malloc(size));
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0) /* before Linux 4.13 */
        return target_gids(peer.pid);
    json_t *gids = json_pack("[I]", (json_int_t)peer.gid);
    for (size_t i = 0; i < size / sizeof(gid_t); i++)
        json_array_append_new(gids, json_integer(groups[i]));
    return gids;
}

int target_open_process(uid_t owner, const json_t *number, Process *ret, Error *error) {
    json_int_t pid = json_integer_value(number);
    if (pid <= 0 || pid > INT32_MAX)
        return error_set(error, -EINVAL, "pid must be the number of a process");
    CLEANUP(process_close) Process process = PROCESS_NONE;
    int r = process_open((pid_t)pid, &process);
    if (r == -ESRCH)
        return error_set(error, r, "there is no process with PID %lld", pid);
    if (r == -EMFILE)
        return error_set(error, -EDQUOT,
                         "the daemon is at its limit of open files; raise its hard limit (LimitNOFILE, ulimit -Hn)");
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
    if (!process_belongs_to(&process, owner) || !process_belongs_to(&process, process_own_rights()))
        return error_set(error, -EPERM, "process %lld (%s) belongs to another user", pid, name);
    *ret = process;
    process = PROCESS_NONE;
    return 0;
}

/* Only cgroupfs is reached, which has no links, so the path cannot lead anywhere else. */
static int parse_path(const char *given, CgroupPath *ret, Error *error) {
    AUTO_CLOSE int self = proc_open("self");
    CgroupPath cgroup = {0};
    cgroup_of_process(self, &cgroup);
    const char *rest = given;
    if (text_starts_with(rest, cgroup_root)) {
        rest += strlen(cgroup_root);
        rest += cgroup.v1 && text_starts_with(rest, "/memory/") ? strlen("/memory") : 0;
    }
    if (strlen(rest) + 2 > sizeof cgroup.path)
        return error_set(error, -EINVAL, "the cgroup's path is longer than %zu bytes", sizeof cgroup.path - 2);
    char *end = cgroup.path;
    *end = '\0';
    while (*(rest += strspn(rest, "/"))) {
        int length = (int)strcspn(rest, "/");
        if (length <= 2 && strncmp(rest, "..", (size_t)length) == 0)
            return error_set(error, -EINVAL, "a cgroup's path cannot have . or .. in it");
        end += sprintf(end, "/%.*s", length, rest);
        rest += length;
    }
    AUTO_CLOSE int init = proc_open("1");
    if (!cgroup.path[0] || cgroup_has_process(&cgroup, init))
        return error_set(error, -EPERM, "the cgroup '%.200s' holds PID 1", given);
    *ret = cgroup;
    return 0;
}

static bool open_first(pid_t pid, void *context) {
    Target *target = context;
    json_auto_t *number = json_integer(pid);
    Error ignored;
    if (target_open_process(0, number, &target->main, &ignored) >= 0 &&
        !cgroup_has_process(&target->path, target->main.directory))
        process_close(&target->main);
    return target->main.directory < 0;
}

int target_of_cgroup(const char *path, Target *target, Error *error) {
    int r = parse_path(path, &target->path, error);
    if (r < 0)
        return r;
    target->cgroup = cgroup_open(&target->path);
    if (target->cgroup < 0)
        return error_set(error, -ESRCH, "there is no cgroup %.200s", target->path.path);
    if (target->main.directory < 0)
        cgroup_each_process(target->cgroup, open_first, target);
    return target->main.directory >= 0
               ? 0
               : error_set(error, -ESRCH, "the cgroup %.200s has no process that can be watched", target->path.path);
}

bool target_cgroup_belongs_to(int directory, uid_t uid) {
    /* Whoever is delegated a cgroup owns its directory, but not the files that act on it as a whole. */
    struct stat status;
    bool found =
        fstatat(directory, "cgroup.freeze", &status, 0) == 0 || fstatat(directory, "cgroup.procs", &status, 0) == 0;
    return found && (uid == 0 || status.st_uid == uid);
}

#include "act/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "sample/features.h"

int signal_directory(int directory, int signal) {
    if (feature_is_there(FEATURE_PIDFD))
        return syscall(SYS_pidfd_send_signal, directory, signal, NULL, 0) < 0 ? -errno : 0;

    /* The directory can be read only while its own process exists, so the PID in it is still that process's. */
    char stat[32];
    pid_t pid = file_read_at(directory, "stat", stat, sizeof stat) > 0 ? (pid_t)strtol(stat, NULL, 10) : 0;
    if (pid <= 1)
        return -ESRCH;
    return kill(pid, signal) < 0 ? -errno : 0;
}

int signal_process(Process *process, uid_t owner, int signal) {
    if (process_refresh_status(process) < 0)
        return -ESRCH;
    return process_belongs_to(process, owner) ? signal_directory(process->directory, signal) : -EPERM;
}

static bool handles(const Member *member, int signal) {
    return !member_is_ours(member) && signal_in_mask(member->process.status.caught, signal);
}

static bool ancestor_handles(const Tree *tree, const Member *member, int signal) {
    int rank = member->rank;
    for (size_t depth = 0; depth < tree->count && (member = tree_find(tree, member->process.stat.parent)); depth++)
        if (member->rank == rank && handles(member, signal))
            return true;
    return false;
}

size_t signal_handlers(Tree *tree, uid_t owner, int signal, bool send) {
    size_t count = 0;
    bool has_ranks = false;
    FOR_EACH_MEMBER (member, tree) {
        has_ranks = has_ranks || member->rank >= 0;
        process_refresh_status(&member->process);
    }
    FOR_EACH_MEMBER (member, tree)
        if ((member->rank >= 0 || !has_ranks) && handles(member, signal) && !ancestor_handles(tree, member, signal))
            count += !send || signal_process(&member->process, owner, signal) >= 0;
    return count;
}

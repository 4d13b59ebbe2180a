#include "act/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "proc/features.h"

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

/* Where /proc does not tell, a probe may. With `guesses`, anything but a shell is taken to handle it. */
static bool handles(const Member *member, int signal, bool guesses) {
    uint64_t caught = feature_is_there(FEATURE_SIGNAL_MASKS) ? member->process.status.caught : member->python_handlers;
    return !member_is_ours(member) && (guesses ? !process_is_shell(&member->process) : signal_in_mask(caught, signal));
}

static bool ancestor_handles(const Tree *tree, const Member *member, int signal, bool guesses) {
    int rank = member->rank;
    for (size_t depth = 0; depth < tree->count && (member = tree_find(tree, member->process.stat.parent)); depth++)
        if (member->rank == rank && handles(member, signal, guesses))
            return true;
    return false;
}

static size_t visit_handlers(Tree *tree, uid_t owner, int signal, bool guesses, bool send) {
    size_t count = 0;
    bool has_ranks = false;
    FOR_EACH_MEMBER (member, tree) {
        has_ranks = has_ranks || member->rank >= 0;
        process_refresh_status(&member->process);
    }
    FOR_EACH_MEMBER (member, tree)
        if ((member->rank >= 0 || !has_ranks) && handles(member, signal, guesses) &&
            !ancestor_handles(tree, member, signal, guesses))
            count += !send || signal_process(&member->process, owner, signal) >= 0;
    return count;
}

bool signal_is_handled(Tree *tree, int signal) {
    return visit_handlers(tree, 0, signal, false, false) > 0;
}

void signal_handlers(Tree *tree, uid_t owner, int signal, bool is_ending) {
    if (visit_handlers(tree, owner, signal, false, true) == 0 && is_ending && !feature_is_there(FEATURE_SIGNAL_MASKS))
        visit_handlers(tree, owner, signal, true, true);
}

#include "act/brake.h"

#include <math.h>
#include <signal.h>

#include "act/lease.h"
#include "act/signals.h"
#include "act/terminate.h"
#include "base/file.h"

/* A stopped process cannot fork, so each round leaves less to find. */
#define MAX_ROUNDS 8

static const char loses_terminal[] = "its shell would take the terminal back if it were stopped";
static const char gets_hung_up[] = "it would be hung up if its parent left while it was stopped";

const char *brake_objection(const Brake *brake) {
    const Tree *tree = brake->tree;
    const char *objection = NULL;
    if (brake->cgroup >= 0)
        return NULL;
    FOR_EACH_MEMBER (member, tree) {
        const Process *process = &member->process;
        if (tree->keeper.directory >= 0 && process->stat.parent == tree->keeper.pid)
            continue;
        const Member *inside = tree_find(tree, process->stat.parent);
        ProcessStat parent = inside ? inside->process.stat : (ProcessStat){0};
        if (member_is_ours(member) || (inside && member_is_ours(inside)) ||
            (!inside && process_peek(process->stat.parent, &parent) < 0))
            continue;
        if (process->stat.has_terminal && parent.group != process->stat.group)
            return loses_terminal;
        if (!inside && !signal_in_mask(process->status.ignored, SIGHUP) && !process_group_is_orphaned(&process->stat))
            objection = gets_hung_up;
    }
    return objection;
}

static bool is_stoppable(const Brake *brake, const Member *member) {
    const Process *process = &member->process;
    return !member_is_ours(member) && !process_is_zombie(process) && process_belongs_to(process, brake->owner);
}

/* What somebody else has stopped is left out, so that the release does not undo a Ctrl-Z or a debugger's stop. */
static bool needs_stop(const Brake *brake, const Member *member) {
    return is_stoppable(brake, member) && member->process.stat.state != 'T' && member->process.stat.state != 't';
}

static bool lease_members(const Brake *brake) {
    int fds[LEASE_MAX_FDS];
    size_t count = 0;
    FOR_EACH_MEMBER (member, brake->tree) {
        if (needs_stop(brake, member) && !member->stopped)
            fds[count++] = member->process.directory;
        if (count == LEASE_MAX_FDS && lease_send(brake->key, LEASE_PROCESSES, fds, count) < 0)
            return false;
        count %= LEASE_MAX_FDS;
    }
    return lease_send(brake->key, LEASE_PROCESSES, fds, count) >= 0;
}

static bool stop_members(Brake *brake, bool leased) {
    tree_refresh(brake->tree);
    int round = 0;
    do {
        if (leased && !lease_members(brake))
            return false;
        FOR_EACH_MEMBER (member, brake->tree)
            if (needs_stop(brake, member) && signal_process(&member->process, brake->owner, SIGSTOP) >= 0)
                member->stopped = true;
    } while (++round < MAX_ROUNDS && tree_discover(brake->tree) > 0);
    return true;
}

static bool freeze(const Brake *brake, const char *state) {
    return brake->cgroup >= 0 && file_write_at(brake->cgroup, "cgroup.freeze", state) >= 0;
}

bool brake_hold(Brake *brake) {
    bool renewal = brake->leased;
    brake->held = brake->leased = true;
    if (brake->cgroup >= 0 ? lease_send(brake->key, LEASE_CGROUP, &brake->cgroup, !renewal) >= 0 && freeze(brake, "1")
                           : stop_members(brake, true))
        return true;
    brake_release(brake);
    return false;
}

static void end_lease(Brake *brake) {
    if (brake->leased)
        lease_send(brake->key, LEASE_END, NULL, 0);
    brake->leased = false;
}

void brake_pause(Brake *brake) {
    end_lease(brake);
    brake->held = true;
    if (freeze(brake, "1"))
        return;
    stop_members(brake, false);
    /* Resuming a pause continues everything, whoever stopped it: an enclosing job's throttle, or an earlier daemon. */
    FOR_EACH_MEMBER (member, brake->tree)
        member->stopped = is_stoppable(brake, member);
}

void brake_release(Brake *brake) {
    if (!brake->held)
        return;
    freeze(brake, "0");
    /* Children first, so that no parent wakes to find its child stopped. */
    for (size_t i = brake->tree->count; i-- > 0;) {
        Member *member = &brake->tree->members[i];
        if (member->stopped)
            signal_process(&member->process, brake->owner, SIGCONT);
        member->stopped = false;
    }
    brake->held = false;
    end_lease(brake);
}

bool brake_is_frozen(const Brake *brake) {
    return brake->cgroup >= 0 && file_number_at(brake->cgroup, "cgroup.freeze") == 1;
}

void brake_end(Brake *brake, int signal) {
    if (signal == SIGKILL && brake->cgroup >= 0)
        file_write_at(brake->cgroup, "cgroup.kill", "1");
    /* Held first, so that nothing forks between our look and our signal. */
    else if (signal != 0 && !brake->held && brake_objection(brake) != loses_terminal)
        brake_hold(brake);
    tree_discover(brake->tree);
    if (signal == SIGTERM) {
        terminate_begin(brake->tree);
        terminate_continue(brake->tree, brake->owner, 0, INFINITY);
    }
    FOR_EACH_MEMBER (member, brake->tree) {
        if (signal == SIGKILL || (signal != 0 && signal != SIGTERM && !member_is_ours(member)))
            signal_process(&member->process, brake->owner, signal);
        member->stopped = member->stopped || member->process.stat.state == 'T';
    }
    brake->held = true;
    brake_release(brake);
}

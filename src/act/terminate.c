#include "act/terminate.h"

#include <signal.h>

#include "act/signals.h"
#include "proc/features.h"

/* No helper is spared for the whole grace, since it may be the one that has something to save while its parent only
 * waits. That is likelier if it has set up a handler of its own. */
#define SPARED_SHARE 0.75
#define HANDLER_SPARED_SHARE 0.33

/* A shell runs its trap only after its foreground child has exited, so it shields nobody. */
static bool may_be_saving(const Member *member) {
    const Process *process = &member->process;
    bool may_handle = !feature_is_there(FEATURE_SIGNAL_MASKS) || signal_in_mask(process->status.caught, SIGTERM);
    return may_handle && !member_is_ours(member) && !process_is_zombie(process) && !process_is_shell(process);
}

/* It may have work of its own to save, and the program above it may be a launcher that passes nothing on. */
static bool is_own_program(const Member *member) {
    return !member->process.stat.forked && member->role == ROLE_PROGRAM &&
           signal_in_mask(member->process.status.caught, SIGTERM);
}

static bool is_needed(const Tree *tree, const Member *member) {
    if (is_own_program(member))
        return false;
    const Member *above = member;
    for (size_t depth = 0; depth < tree->count && (above = tree_find(tree, above->process.stat.parent)); depth++)
        if (above->rank == member->rank && may_be_saving(above))
            return true;
    return false;
}

void terminate_begin(Tree *tree) {
    /* A fork that is under way outlasts a stop. If nobody handles the signal, no newcomer can be there to save. */
    tree->newcomers_await_term = feature_is_there(FEATURE_SIGNAL_MASKS);
    FOR_EACH_MEMBER (member, tree) {
        process_refresh_status(&member->process);
        member->awaits_term = true;
        member->size_at_term = process_held(&member->process.status);
        if (signal_in_mask(member->process.status.caught, SIGTERM))
            tree->newcomers_await_term = false;
    }
}

void terminate_continue(Tree *tree, uid_t owner, double share_of_grace, double max_growth) {
    FOR_EACH_MEMBER (member, tree) {
        bool has_grown = process_held(&member->process.status) - member->size_at_term > max_growth;
        bool is_late = share_of_grace > (member->has_own_term_handler ? HANDLER_SPARED_SHARE : SPARED_SHARE);
        if (!member->awaits_term || member_is_ours(member) || (!has_grown && !is_late && is_needed(tree, member)))
            continue;
        member->awaits_term = false;
        signal_process(&member->process, owner, SIGTERM);
    }
}

#include "proc/share.h"

#include <math.h>

#include "proc/features.h"

/* The parent's other threads run on between our reading of the one and of the other. */
#define BORROWED_TOLERANCE 0.125

static double counted(const ProcessStatus *status) {
    return status->anonymous + status->swapped;
}

/* A real fork does not carry mapped files over, so that counter differs. */
bool share_is_borrowed(const ProcessStatus *child, const ProcessStatus *parent) {
    return child->mapped_files > 0 && child->mapped_files == parent->mapped_files &&
           fabs(counted(child) - counted(parent)) <= BORROWED_TOLERANCE * counted(parent);
}

Share share_of_newcomer(const Process *process, const Process *parent, bool is_first) {
    const ProcessStatus *status = &process->status;
    /* gVisor does not say whether a process has called exec. */
    if (is_first || (!process->stat.forked && feature_is_there(FEATURE_PSS)))
        return (Share){0};
    return (Share){.overcount = counted(status),
                   .maybe_shared = counted(status),
                   .shmem_overcount = status->shared,
                   .anonymous_at_scan = counted(status),
                   .needs_scan = true,
                   .borrows_memory = parent && share_is_borrowed(status, &parent->status)};
}

void share_follow(Share *share, const ProcessStatus *before, const ProcessStatus *now) {
    share->overcount = fmin(share->overcount, counted(now));
    share->maybe_shared = fmin(share->maybe_shared, counted(now));
    share->shmem_claim = fmax(share->shmem_claim - fmax(before->shared - now->shared, 0), 0);
}

double share_anonymous(const Share *share, const ProcessStatus *status) {
    return share->borrows_memory ? 0 : fmax(counted(status) - share->not_held, 0);
}

double share_proportional(const Share *share, const ProcessStatus *status) {
    return fmax(share_anonymous(share, status) - share->overcount, 0);
}

double share_private(const Share *share, const ProcessStatus *status) {
    return fmax(share_anonymous(share, status) - share->maybe_shared, 0);
}

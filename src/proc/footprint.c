#include "proc/footprint.h"

#include <math.h>
#include <unistd.h>

#include "proc/features.h"

/* Desktops and databases move the machine's shared memory by this much all the time. */
#define SHMEM_NOISE (4 * MIB)

/* One member's anonymous memory. A family is the processes that descend from one exec; only they can share it. */
typedef struct Pages {
    uint64_t family;
    double proportional, private;
    double shared; /* the rest of what it holds; 0 where another member may count those pages as private */
} Pages;

/* Sums over all members. */
typedef struct Totals {
    size_t holders;
    bool needs_scan;
    double counted, not_held, repeated, largest, main;
    double copied, copyable;
    double shmem_claims, largest_shmem, newly_mapped;
    double swapped, cpu_s, tables;
} Totals;

double footprint_of_member(const Member *member) {
    const ProcessStatus *status = &member->process.status;
    return share_proportional(&member->share, status) + fmax(status->shared - member->share.shmem_overcount, 0);
}

static int by_family(const void *left, const void *right) {
    uint64_t a = ((const Pages *)left)->family, b = ((const Pages *)right)->family;
    return (a > b) - (a < b);
}

/* Proportional parts fall short once a sharer has gone. All private pages and one member's shared ones do not. */
static double sum_families(Pages *pages, size_t count) {
    qsort(pages, count, sizeof *pages, by_family);
    double sum = 0;
    for (size_t first = 0, next = 0; first < count; first = next) {
        Pages family = {0};
        for (; next < count && pages[next].family == pages[first].family; next++) {
            family.proportional += pages[next].proportional;
            family.private += pages[next].private;
            family.shared = fmax(family.shared, pages[next].shared);
        }
        sum += fmax(family.proportional, family.private + family.shared);
    }
    return sum;
}

static double anonymous_at_least(const Tree *tree) {
    AUTO_FREE Pages *pages = must(malloc((tree->count + 1) * sizeof *pages));
    size_t count = 0;
    bool families_are_known = feature_is_there(FEATURE_PSS);
    FOR_EACH_MEMBER (member, tree) {
        const Process *process = &member->process;
        const Share *share = &member->share;
        if (!process->status.has_memory)
            continue;
        double private = share_private(share, &process->status);
        pages[count++] = (Pages){process->stat.stack_address, share_proportional(share, &process->status), private,
                                 share->needs_scan ? 0 : share_anonymous(share, &process->status) - private};
        families_are_known = families_are_known && process->stat.stack_address != 0;
    }
    for (size_t i = 0; i < count && !families_are_known; i++)
        pages[i].family = 0;
    return sum_families(pages, count);
}

static Totals sum_members(const Tree *tree) {
    Totals totals = {0};
    double page = (double)sysconf(_SC_PAGESIZE);
    FOR_EACH_MEMBER (member, tree) {
        const ProcessStatus *status = &member->process.status;
        const Share *share = &member->share;
        double counted = process_held(status);
        totals.cpu_s += member->process.stat.cpu_s;
        if (counted <= 0 || share->borrows_memory)
            continue;
        totals.holders++;
        totals.tables += member->process.table_bytes;
        totals.needs_scan = totals.needs_scan || share->needs_scan;
        totals.counted += counted;
        totals.not_held += share->not_held;
        totals.repeated += share->shmem_repeated;
        if (!share->needs_scan)
            totals.largest = fmax(totals.largest, share_anonymous(share, status));
        if (member->process.pid == tree->main_pid)
            totals.main = footprint_of_member(member);
        /* Copy-on-write moves no counter but the faults. */
        double faulted = (member->process.stat.faults - share->faults_at_scan) * page;
        totals.copied += fmax(faulted - (status->anonymous + status->swapped - share->anonymous_at_scan), 0);
        totals.copyable += share->overcount;
        totals.shmem_claims += share->shmem_claim;
        totals.largest_shmem = fmax(totals.largest_shmem, status->shared - share->shmem_repeated);
        totals.newly_mapped += fmax(status->shared - share->shmem_at_scan, 0);
        totals.swapped += status->swapped * footprint_of_member(member) / counted;
    }
    return totals;
}

/* A member that maps more may only be reading pages that are counted already, so the lower bound waits for a scan. The
 * estimate takes them for new as far as the machine's shared memory has grown too. */
static Footprint from_processes(const Tree *tree, const Totals *totals, const MachineCounters *machine) {
    const LastScan *scan = &tree->last_scan;
    double change = machine->shmem - scan->machine.shmem, gained = fmax(change, 0), lost = fmax(-change, 0);
    double files = fmax(scan->shmem_files - lost, 0), anonymous = anonymous_at_least(tree);
    double shmem = fmax(files + totals->shmem_claims, fmin(totals->largest_shmem, scan->shmem));
    double likely_shmem = isnan(change) ? INFINITY : scan->shmem + gained;
    Footprint footprint = {.at_least = anonymous + shmem,
                           .certain = totals->largest,
                           .shared = fmax(shmem, fmin(totals->largest_shmem, likely_shmem)),
                           .swapped = totals->swapped};
    footprint.bytes = anonymous + footprint.shared;
    footprint.may_share = totals->holders > 1 || totals->needs_scan;

    bool has_run = totals->cpu_s != scan->cpu_s;
    double unseen = totals->newly_mapped + scan->departed_shares;
    unseen += has_run ? totals->not_held : 0; /* a write takes such a page back, and moves no counter */
    unseen += totals->holders > 1 ? fmin(totals->copied, totals->copyable) : totals->copyable;
    footprint.at_most = clamp(totals->counted + files, footprint.bytes, footprint.bytes + unseen);
    footprint.at_most += scan->shmem_files - files;
    /* It may have written files that it does not map. What another program has freed would hide as much of that. */
    if (fabs(change) > SHMEM_NOISE && has_run)
        footprint.at_most += fabs(change);
    return footprint;
}

static Footprint from_charge(const Charge *charge, const Totals *totals) {
    double shmem = fmax(charge->shmem - totals->tables, 0), counted = charge->anonymous + shmem + charge->swapped;
    double bytes = fmax(counted - (charge->frees_lazily ? totals->not_held : 0), 0);
    return (Footprint){.at_least = bytes,
                       .bytes = bytes,
                       .at_most = counted,
                       .certain = bytes,
                       .shared = shmem,
                       .swapped = charge->swapped};
}

/* How much of the growth since the last scan may not be held at all. */
static double unsure_growth(const Tree *tree, const Charge *charge, const MachineCounters *machine) {
    if (charge && !charge->frees_lazily)
        return 0;
    return feature_is_there(FEATURE_PSS) ? fmax(machine->lazily_freed - tree->last_scan.machine.lazily_freed, 0)
                                         : INFINITY;
}

Footprint footprint_estimate(const Tree *tree, const Charge *charge, const MachineCounters *machine) {
    Totals totals = sum_members(tree);
    Footprint footprint = charge ? from_charge(charge, &totals) : from_processes(tree, &totals, machine);
    double unsure = unsure_growth(tree, charge, machine);
    footprint.at_least = clamp(tree->last_scan.bytes, fmax(footprint.at_least - unsure, 0), footprint.at_least);
    footprint.certain = fmax(footprint.certain - unsure, 0);
    /* An earlier scan of this job did not confirm such growth. */
    if (unsure > 0 && totals.not_held > 0)
        footprint.bytes = footprint.at_least;
    footprint.discounted = totals.not_held + totals.repeated;
    footprint.workers = totals.holders > 1 ? fmax(footprint.at_least - totals.main, 0) : 0;
    return footprint;
}

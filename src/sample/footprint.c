#include "sample/footprint.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "sample/features.h"
#include "sample/roots.h"

typedef struct Rollup {
    pid_t pid, parent;
    uint64_t start_ticks;
    bool forked;
    double faults;

    int result;
    double resident, private_dirty; /* to recognise two processes with one address space */
    double held, shared, proportional;
} Rollup;

struct Sweep {
    uint64_t changes;
    double cpu_s;
    size_t count;
    Rollup rollups[];
};

double footprint_of_member(const Member *member) {
    return fmax(process_held(&member->process.status) - member->overcount, 0);
}

Footprint footprint_estimate(const Tree *tree) {
    Footprint footprint = {.bytes = tree->inherited};
    double page = (double)sysconf(_SC_PAGESIZE), copyable = 0, copies = 0, main_share = 0, sum = 0;
    size_t holders = 0;
    FOR_EACH_MEMBER (member, tree) {
        const ProcessStatus *status = &member->process.status;
        double held = process_held(status), share = footprint_of_member(member);
        if (held <= 0)
            continue;
        holders++;
        sum += held;
        footprint.bytes += share;
        footprint.at_least = fmax(footprint.at_least, held);
        footprint.shared = fmax(footprint.shared, status->shared);
        footprint.swapped += status->swapped * share / held;
        footprint.doubt += fabs(status->shared - member->shared_at_exact);
        if (member->process.pid == tree->main_pid)
            main_share = share;
        /* Copy-on-write moves no counter but the faults. */
        double faulted = (member->process.stat.faults - member->faults_at_exact) * page;
        copies += fmax(faulted - (held - member->held_at_exact), 0);
        copyable += member->overcount;
    }
    footprint.needs_sweeps = holders > 1;
    footprint.bytes = clamp(footprint.bytes, footprint.at_least, sum);
    footprint.doubt = holders > 1 ? footprint.doubt + fmin(copies, copyable) : 0;
    footprint.workers = holders > 1 ? footprint.bytes - main_share : 0;
    return footprint;
}

Sweep *sweep_create(const Tree *tree) {
    Sweep *sweep = must(calloc(1, sizeof *sweep + tree->count * sizeof(Rollup)));
    sweep->changes = tree->changes;
    FOR_EACH_MEMBER (member, tree) {
        const Process *process = &member->process;
        if (process->status.has_memory)
            sweep->rollups[sweep->count++] = (Rollup){.pid = process->pid,
                                                      .parent = process->stat.parent,
                                                      .start_ticks = process->stat.start_ticks,
                                                      .forked = process->stat.forked,
                                                      .faults = process->stat.faults};
    }
    return sweep;
}

void sweep_destroy(Sweep *sweep) {

    free(sweep);
}

/* In KiB. `proportional` is of anonymous and shared memory alone. */
typedef struct Totals {
    double anonymous, proportional, swapped, resident, private_dirty;
} Totals;

/* False if the kernel is from before 5.3, and does not say which kind of memory the proportional size is of. */
static bool sum_by_kernel(int directory, Totals *ret) {
    char text[2048];
    if (!feature_is_there(FEATURE_SMAPS_ROLLUP) || file_read_at(directory, "smaps_rollup", text, sizeof text) <= 0)
        return false;
    *ret =
        (Totals){.anonymous = file_field_number(text, "Anonymous:", 0),
                 .proportional = file_field_number(text, "Pss_Anon:", NAN) + file_field_number(text, "Pss_Shmem:", NAN),
                 .swapped = file_field_number(text, "SwapPss:", 0),
                 .resident = file_field_number(text, "Rss:", 0),
                 .private_dirty = file_field_number(text, "Private_Dirty:", 0)};
    return !isnan(ret->proportional);
}

static bool maps_shared_memory(const char *heading) {
    static const char *const places[] = {" /dev/shm/", " /dev/zero", " /SYSV", " /memfd:", " [anon_shmem:"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (strstr(heading, places[i]))
            return true;
    return false;
}

static int sum_mappings(int directory, Totals *ret) {
    AUTO_FCLOSE FILE *file = file_stream_at(directory, "smaps");
    if (!file)
        return errno == EACCES ? -EACCES : -ESRCH;
    AUTO_FREE char *line = NULL;
    Totals totals = {0};
    double resident = 0, proportional = 0;
    bool is_shared = false;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        double kib = (double)strtoull(line + strcspn(line, " "), NULL, 10);
        if (*line < 'A' || *line > 'Z') {
            is_shared = maps_shared_memory(line);
        } else if (text_starts_with(line, "Rss:")) {
            totals.resident += resident = kib;
        } else if (text_starts_with(line, "Pss:")) {
            proportional = kib;
        } else if (text_starts_with(line, "Anonymous:")) { /* it comes after those two */
            totals.anonymous += kib;
            totals.proportional += is_shared ? proportional : resident > 0 ? proportional * kib / resident : 0;
        }
        totals.private_dirty += text_starts_with(line, "Private_Dirty:") ? kib : 0;
        totals.swapped += text_starts_with(line, "SwapPss:") ? kib : 0;
    }
    *ret = totals;
    return totals.resident > 0 ? 0 : -ESRCH;
}

static int read_rollup(Rollup *rollup) {
    AUTO_CLOSE int directory = proc_open("%d", rollup->pid);
    Totals totals;
    int r = sum_by_kernel(directory, &totals) ? 0 : sum_mappings(directory, &totals);
    ProcessStatus status;
    AUTO_CLOSE int status_fd = file_open_at(directory, "status");
    if (r < 0 || process_read_status(status_fd, &status) < 0)
        return r < 0 ? r : -ESRCH;
    /* Anonymous memory comes from the totals, not from the status, which is of a later moment. */
    rollup->proportional = KIB * (totals.proportional + totals.swapped);
    rollup->held = KIB * totals.anonymous + status.shared + status.swapped;
    rollup->shared = status.shared;
    rollup->resident = KIB * totals.resident;
    rollup->private_dirty = KIB * totals.private_dirty;
    return 0;
}

void sweep_run(Sweep *sweep) {
    double start_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = 0; i < sweep->count; i++)
        sweep->rollups[i].result = read_rollup(&sweep->rollups[i]);
    sweep->cpu_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start_s;
}

double sweep_cpu_s(const Sweep *sweep) {
    return sweep->cpu_s;
}

bool sweep_is_clean(const Sweep *sweep, const Tree *tree) {
    return sweep->changes == tree->changes;
}

/* Between vfork and exec a child shows all of its parent's memory as its own. After a real fork its resident size
 * differs, because mapped files are not carried over, and its private pages do. */
static bool borrows_parents_memory(const Sweep *sweep, const Rollup *child) {
    for (const Rollup *parent = sweep->rollups; child->forked && parent < child; parent++)
        if (parent->pid == child->parent)
            return parent->resident == child->resident && parent->private_dirty == child->private_dirty &&
                   parent->proportional == child->proportional;
    return false;
}

size_t sweep_apply(const Sweep *sweep, Tree *tree) {
    size_t unreadable = 0;
    tree->inherited = 0;
    for (const Rollup *rollup = sweep->rollups; rollup < sweep->rollups + sweep->count; rollup++) {
        Member *member = tree_find(tree, rollup->pid);
        if (!member || member->process.stat.start_ticks != rollup->start_ticks ||
            member->process.stat.forked != rollup->forked || !member->process.status.has_memory)
            continue;
        unreadable += rollup->result < 0 && rollup->result != -ESRCH;
        member->faults_at_exact = rollup->faults;
        if (rollup->result < 0)
            continue;
        double share = borrows_parents_memory(sweep, rollup) ? 0 : rollup->proportional;
        member->overcount = fmax(rollup->held - share, 0);
        member->shared_part = fmax(share - rollup->private_dirty, 0);
        member->held_at_exact = rollup->held;
        member->shared_at_exact = rollup->shared;
    }
    return unreadable;
}

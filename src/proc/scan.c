#include "proc/scan.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/file.h"
#include "proc/features.h"
#include "proc/roots.h"
#include "proc/smaps.h"

/* Shared memory below both of these is not worth going through mapping by mapping. */
#define MIN_DETAILED_SHMEM (2 * MIB)
#define MIN_DETAILED_SHARE 0.02

typedef struct Entry {
    pid_t pid;
    ProcessStat stat;     /* from before the scan */
    ProcessStatus status; /* from before the scan, and then from just after its own reading */
    double table_bytes;
    ino_t table_inode;

    int result;
    Smaps smaps;
    double other_shmem_pss; /* of a tmpfs that is not /dev/shm, which smaps does not tell from a disk */
    double shmem_moved;     /* what it mapped and unmapped during the scan */
    double shmem_pss;       /* apart from the job's files */
    double shmem_repeated;
} Entry;

struct Scan {
    uint64_t changes;
    MachineCounters machine;
    ShmOwner owner;
    size_t known_inodes;
    bool is_detailed, seeks_files;

    ShmFiles files;
    double shmem, shmem_pss; /* apart from the files: the least that there is, and the sum of the entries' */
    double cpu_s;
    size_t count;
    Entry entries[];
};

Scan *scan_create(const Tree *tree, const MachineCounters *machine) {
    Scan *scan = must(calloc(1, sizeof *scan + tree->count * sizeof(Entry)));
    scan->changes = tree->changes;
    scan->machine = *machine;
    scan->owner = (ShmOwner){tree->shm_owner.uid, tree->shm_owner.started_unix_s, NULL, 0};
    for (; scan->known_inodes < tree->shm_owner.inode_count; scan->known_inodes++)
        shm_owner_add(&scan->owner, tree->shm_owner.inodes[scan->known_inodes]);
    double shmem = 0, largest = 0;
    FOR_EACH_MEMBER (member, tree) {
        const Process *process = &member->process;
        if (process->status.has_memory)
            scan->entries[scan->count++] = (Entry){.pid = process->pid,
                                                   .stat = process->stat,
                                                   .status = process->status,
                                                   .table_bytes = process->table_bytes,
                                                   .table_inode = process->table_inode};
        shmem += process->status.shared;
        largest = fmax(largest, process_held(&process->status));
    }
    scan->is_detailed = shmem > fmax(MIN_DETAILED_SHMEM, MIN_DETAILED_SHARE * largest);
    scan->seeks_files = tree->last_scan.shmem_files > 0 || tree->last_scan.must_seek_files ||
                        machine->shmem != tree->last_scan.machine.shmem;
    return scan;
}

void scan_destroy(Scan *scan) {
    free(scan->owner.inodes);
    free(scan->files.all);
    free(scan);
}

static int read_status(Entry *entry, ProcessStatus *ret) {
    AUTO_CLOSE int fd = proc_open("%d/status", entry->pid);
    if (process_read_status(fd, ret) < 0 || !ret->has_memory)
        return -ESRCH;
    ret->shared = fmax(ret->shared - entry->table_bytes, 0);
    entry->shmem_moved += fabs(ret->shared - entry->status.shared);
    return 0;
}

static int read_entry(Scan *scan, Entry *entry, Mappings *mappings) {
    AUTO_CLOSE int directory = proc_open("%d", entry->pid);
    size_t first = mappings->count;
    bool is_detailed = scan->is_detailed && entry->status.shared > 0;
    int r = smaps_read(directory, is_detailed ? mappings : NULL, &entry->smaps);
    entry->smaps.shmem_pss = fmax(entry->smaps.shmem_pss - entry->table_bytes, 0);
    double listed = 0;
    for (size_t i = first; i < mappings->count; i++) {
        if (mappings->all[i].inode == entry->table_inode && mappings->all[i].end == entry->table_bytes)
            mappings->all[i].rss = mappings->all[i].pss = 0;
        mappings->all[i].reader = (size_t)(entry - scan->entries);
        listed += mappings->all[i].rss;
    }
    ProcessStatus status;
    if (r < 0 || read_status(entry, &status) < 0)
        return r < 0 ? r : -ESRCH;
    entry->status = status;
    Smaps rollup;
    double unlisted = status.shared - listed - entry->shmem_moved;
    if (is_detailed && unlisted > MIN_DETAILED_SHMEM && smaps_read(directory, NULL, &rollup) >= 0)
        entry->other_shmem_pss = clamp(rollup.shmem_pss - entry->table_bytes - entry->smaps.shmem_pss, 0, unlisted);
    return 0;
}

static int by_file_and_reader(const void *left, const void *right) {
    const Mapping *a = left, *b = right;
    if (a->device != b->device)
        return a->device > b->device ? 1 : -1;
    if (a->inode != b->inode)
        return a->inode > b->inode ? 1 : -1;
    return a->reader != b->reader ? (a->reader > b->reader ? 1 : -1) : (a->start > b->start) - (a->start < b->start);
}

/* Two lower bounds on the pages of one file, or of all. The second holds only while nobody maps or unmaps. */
typedef struct Resident {
    double by_one_reader, by_pss;
} Resident;

/* The pages that one process has in its mappings of one file. Of mappings that overlap, only the fullest counts. */
static double sum_reader(Entry *entry, const Mapping *first, const Mapping *end) {
    double sum = 0, fullest = 0, all = 0, reach = 0;
    for (const Mapping *mapping = first; mapping < end; mapping++) {
        if (mapping->start >= reach) {
            sum += fullest;
            fullest = 0;
        }
        fullest = fmax(fullest, mapping->rss);
        reach = fmax(reach, mapping->end);
        all += mapping->rss;
    }
    entry->shmem_repeated += all - sum - fullest;
    return sum + fullest;
}

static Resident sum_file(Scan *scan, const Mapping *first, const Mapping *end) {
    bool is_counted_whole = shm_files_have(&scan->files, first->device, first->inode);
    Resident resident = {0};
    double reach = 0;
    for (const Mapping *next = first; first < end; first = next) {
        Entry *entry = &scan->entries[first->reader];
        double pss = 0;
        for (; next < end && next->reader == first->reader; next++) {
            pss += next->pss;
            reach = fmax(reach, next->end);
        }
        double own = sum_reader(entry, first, next);
        if (entry->result < 0 || is_counted_whole)
            continue;
        resident.by_one_reader = fmax(resident.by_one_reader, own);
        resident.by_pss += pss;
        entry->shmem_pss += pss;
    }
    resident.by_pss = clamp(resident.by_pss, resident.by_one_reader, reach);
    return resident;
}

static void sum_shmem(Scan *scan, Mappings *mappings) {
    if (mappings->count > 0)
        qsort(mappings->all, mappings->count, sizeof(Mapping), by_file_and_reader);
    Resident all = {0};
    for (size_t first = 0, next = 0; first < mappings->count; first = next) {
        const Mapping *file = &mappings->all[first];
        while (next < mappings->count && mappings->all[next].device == file->device &&
               mappings->all[next].inode == file->inode)
            next++;
        Resident one = sum_file(scan, file, mappings->all + next);
        all.by_one_reader += one.by_one_reader;
        all.by_pss += one.by_pss;
    }
    for (Entry *entry = scan->entries; entry < scan->entries + scan->count; entry++) {
        if (entry->result < 0)
            continue;
        entry->shmem_pss += entry->other_shmem_pss;
        scan->shmem_pss += entry->shmem_pss;
        /* A page that changes hands between the readings of two processes is in the PSS of both. */
        all.by_pss += entry->other_shmem_pss - entry->shmem_moved;
    }
    scan->shmem = fmax(all.by_one_reader, all.by_pss);
}

static void find_files(Scan *scan) {
    AUTO_FREE pid_t *pids = must(calloc(scan->count + 1, sizeof *pids));
    for (size_t i = 0; i < scan->count; i++)
        pids[i] = scan->entries[i].pid;
    scan->files = shm_files_find(&scan->owner, pids, scan->count);
}

void scan_run(Scan *scan) {
    double start_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    Mappings mappings = {0};
    for (Entry *entry = scan->entries; entry < scan->entries + scan->count; entry++)
        entry->result = read_entry(scan, entry, &mappings);
    for (Entry *entry = scan->entries; scan->is_detailed && entry < scan->entries + scan->count; entry++)
        entry->result = entry->result ?: read_status(entry, &(ProcessStatus){0});
    if (scan->seeks_files)
        find_files(scan);
    sum_shmem(scan, &mappings);
    free(mappings.all);
    scan->cpu_s = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start_s;
}

double scan_cpu_s(const Scan *scan) {
    return scan->cpu_s;
}

double scan_untied_bytes(const Scan *scan) {
    return scan->files.untied_bytes;
}

bool scan_is_complete(const Scan *scan, const Tree *tree) {
    return scan->changes == tree->changes;
}

/* Nothing new is learnt of what it shares, but its pages may no longer be taken for private. */
static void apply_unread(const Entry *entry, Member *member) {
    const ProcessStatus *status = &member->process.status;
    member->share.maybe_shared = member->share.anonymous_at_scan = status->anonymous + status->swapped;
    member->share.shmem_at_scan = status->shared;
    member->share.shmem_claim = 0;
    /* Without PSS the counter has mapped files in it, and the scan does tell those apart. */
    if (entry->result >= 0)
        member->share.not_held = fmax(entry->status.anonymous + entry->status.swapped - entry->smaps.anonymous, 0);
}

static void apply_entry(const Scan *scan, const Entry *entry, Member *member) {
    const Smaps *smaps = &entry->smaps;
    double shmem = entry->status.shared;
    member->share = (Share){
        .not_held = smaps->lazily_freed,
        .overcount = fmax(smaps->anonymous - smaps->anonymous_pss, 0),
        .maybe_shared = fmax(smaps->anonymous - smaps->anonymous_private, 0),
        .shmem_claim = scan->shmem_pss > 0 ? fmin(scan->shmem * entry->shmem_pss / scan->shmem_pss, shmem) : 0,
        .shmem_overcount = fmax(shmem - smaps->shmem_pss - entry->other_shmem_pss, 0),
        .shmem_repeated = entry->shmem_repeated + entry->shmem_moved,
        .anonymous_at_scan = smaps->anonymous + smaps->lazily_freed,
        .shmem_at_scan = shmem - entry->shmem_moved, /* so that another scan follows */
    };
    share_follow(&member->share, &entry->status, &member->process.status);
}

/* Files that have gone are forgotten. Those that a probe has reported during the scan are kept. */
static void apply_files(const Scan *scan, Tree *tree) {
    ShmOwner *owner = &tree->shm_owner, old = *owner;
    owner->inodes = NULL;
    owner->inode_count = 0;
    for (size_t i = 0; i < scan->files.count; i++)
        if (scan->files.all[i].was_made)
            shm_owner_add(owner, scan->files.all[i].inode);
    for (size_t i = scan->known_inodes; i < old.inode_count; i++)
        shm_owner_add(owner, old.inodes[i]);
    free(old.inodes);
}

size_t scan_apply(const Scan *scan, Tree *tree) {
    size_t unreadable = 0;
    LastScan last = {.bytes = INFINITY, .shmem_files = scan->files.bytes, .machine = scan->machine};
    last.shmem = scan->files.bytes + scan->shmem;
    for (const Entry *entry = scan->entries; entry < scan->entries + scan->count; entry++) {
        Member *member = tree_find(tree, entry->pid);
        const Process *process = member ? &member->process : NULL;
        if (!process || process->stat.start_ticks != entry->stat.start_ticks || !process->status.has_memory ||
            process->stat.forked != entry->stat.forked || process->stat.stack_address != entry->stat.stack_address)
            continue;
        unreadable += entry->result < 0 && entry->result != -ESRCH;
        if (entry->result < 0 || !feature_is_there(FEATURE_PSS))
            apply_unread(entry, member);
        else
            apply_entry(scan, entry, member);
        const Member *parent = process->stat.forked ? tree_find(tree, process->stat.parent) : NULL;
        member->share.borrows_memory = parent && share_is_borrowed(&process->status, &parent->process.status);
        member->share.needs_scan = false;
        member->share.faults_at_scan = entry->stat.faults;
        last.shmem = fmax(last.shmem, entry->status.shared - member->share.shmem_repeated);
        last.cpu_s += entry->stat.cpu_s;
    }
    last.must_seek_files = tree->shm_owner.inode_count > scan->known_inodes;
    tree->last_scan = last;
    if (scan->seeks_files)
        apply_files(scan, tree);
    return unreadable;
}

#include "sample/census.h"

#include <stdio.h>

#include "config.h"

#ifdef HAVE_LIBPROC2
#include <libproc2/pids.h>

static Census *read_processes(void) {
    enum pids_item items[] = {PIDS_ID_PID,        PIDS_ID_PPID, PIDS_TICS_BEGAN, PIDS_VM_RSS_ANON,
                              PIDS_VM_RSS_SHARED, PIDS_VM_SWAP, PIDS_CMD,        PIDS_ID_RUID};
    struct pids_info *context = NULL; /* one that threads share crashes */
    if (procps_pids_new(&context, items, COUNT_OF(items)) < 0)
        return NULL;
    struct pids_fetch *fetch = procps_pids_reap(context, PIDS_FETCH_TASKS_ONLY);
    size_t count = fetch ? (size_t)fetch->counts->total : 0;
    Census *census = fetch ? malloc(sizeof *census + count * sizeof(CensusEntry)) : NULL;
    if (census) {
        census->count = count;
        for (size_t i = 0; i < count; i++) {
            const struct pids_result *values = fetch->stacks[i]->head;
            CensusEntry *entry = &census->entries[i];
            *entry = (CensusEntry){
                .pid = values[0].result.s_int,
                .parent = values[1].result.s_int,
                .uid = values[7].result.u_int,
                .start_ticks = values[2].result.ull_int,
                .held = KIB * (double)(values[3].result.ul_int + values[4].result.ul_int + values[5].result.ul_int),
            };
            snprintf(entry->name, sizeof entry->name, "%s", values[6].result.str);
        }
    }
    procps_pids_unref(&context);
    return census;
}
#else
#include <proc/readproc.h>
#include <pthread.h>

static Census *read_table(PROCTAB *table) {
    size_t capacity = 256;
    Census *census = must(malloc(sizeof *census + capacity * sizeof(CensusEntry)));
    census->count = 0;
    proc_t process = {0}; /* each call frees what the last one put here */
    while (readproc(table, &process)) {
        if (census->count == capacity) {
            capacity *= 2;
            census = must(realloc(census, sizeof *census + capacity * sizeof(CensusEntry)));
        }
        CensusEntry *entry = &census->entries[census->count++];
        *entry = (CensusEntry){
            .pid = process.tgid,
            .parent = process.ppid,
            .uid = (uid_t)process.ruid,
            .start_ticks = process.start_time,
            .held = KIB * (double)(process.vm_rss_anon + process.vm_rss_shared + process.vm_swap),
        };
        snprintf(entry->name, sizeof entry->name, "%s", process.cmd);
    }
    return census;
}

/* libprocps reads every file into static buffers, so threads take turns. */
static Census *read_processes(void) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    Census *census = NULL;
    PROCTAB *table = openproc(PROC_FILLSTAT | PROC_FILLSTATUS);
    if (table) {
        census = read_table(table);
        closeproc(table);
    }
    pthread_mutex_unlock(&turn);
    return census;
}
#endif

static int by_pid(const void *left, const void *right) {
    return ((const CensusEntry *)left)->pid - ((const CensusEntry *)right)->pid;
}

Census *census_take(void) {
    Census *census = read_processes();
    if (census)
        qsort(census->entries, census->count, sizeof(CensusEntry), by_pid);
    return census;
}

const CensusEntry *census_find(const Census *census, pid_t pid) {
    return bsearch(&(CensusEntry){.pid = pid}, census->entries, census->count, sizeof(CensusEntry), by_pid);
}

double census_growth(const Census *earlier, const CensusEntry *entry) {
    const CensusEntry *then = census_find(earlier, entry->pid);
    return entry->held - (then && then->start_ticks == entry->start_ticks ? then->held : 0);
}

#include "sample/census.h"

#include <libproc2/pids.h>
#include <stdio.h>

static int by_pid(const void *left, const void *right) {
    return ((const CensusEntry *)left)->pid - ((const CensusEntry *)right)->pid;
}

Census *census_take(void) {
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
        qsort(census->entries, count, sizeof(CensusEntry), by_pid);
    }
    procps_pids_unref(&context);
    return census;
}

const CensusEntry *census_find(const Census *census, pid_t pid) {
    return bsearch(&(CensusEntry){.pid = pid}, census->entries, census->count, sizeof(CensusEntry), by_pid);
}

double census_growth(const Census *earlier, const CensusEntry *entry) {
    const CensusEntry *then = census_find(earlier, entry->pid);
    return entry->held - (then && then->start_ticks == entry->start_ticks ? then->held : 0);
}

#include "proc/process_list.h"

#include <stdio.h>

#include "config.h"

#ifdef HAVE_LIBPROC2
#include <libproc2/pids.h>

static ProcessList *read_processes(void) {
    enum pids_item items[] = {PIDS_ID_PID,        PIDS_ID_PPID, PIDS_TICS_BEGAN, PIDS_VM_RSS_ANON,
                              PIDS_VM_RSS_SHARED, PIDS_VM_SWAP, PIDS_CMD,        PIDS_ID_RUID};
    struct pids_info *context = NULL; /* one that threads share crashes */
    if (procps_pids_new(&context, items, COUNT_OF(items)) < 0)
        return NULL;
    struct pids_fetch *fetch = procps_pids_reap(context, PIDS_FETCH_TASKS_ONLY);
    size_t count = fetch ? (size_t)fetch->counts->total : 0;
    ProcessList *process_list = fetch ? malloc(sizeof *process_list + count * sizeof(ListedProcess)) : NULL;
    if (process_list) {
        process_list->count = count;
        for (size_t i = 0; i < count; i++) {
            const struct pids_result *values = fetch->stacks[i]->head;
            ListedProcess *entry = &process_list->entries[i];
            *entry = (ListedProcess){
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
    return process_list;
}
#else
#include <proc/readproc.h>
#include <pthread.h>

static ProcessList *read_table(PROCTAB *table) {
    size_t capacity = 256;
    ProcessList *process_list = must(malloc(sizeof *process_list + capacity * sizeof(ListedProcess)));
    process_list->count = 0;
    proc_t process = {0}; /* each call frees what the last one put here */
    while (readproc(table, &process)) {
        if (process_list->count == capacity) {
            capacity *= 2;
            process_list = must(realloc(process_list, sizeof *process_list + capacity * sizeof(ListedProcess)));
        }
        ListedProcess *entry = &process_list->entries[process_list->count++];
        *entry = (ListedProcess){
            .pid = process.tgid,
            .parent = process.ppid,
            .uid = (uid_t)process.ruid,
            .start_ticks = process.start_time,
            .held = KIB * (double)(process.vm_rss_anon + process.vm_rss_shared + process.vm_swap),
        };
        snprintf(entry->name, sizeof entry->name, "%s", process.cmd);
    }
    return process_list;
}

/* libprocps reads every file into static buffers, so threads take turns. */
static ProcessList *read_processes(void) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    ProcessList *process_list = NULL;
    PROCTAB *table = openproc(PROC_FILLSTAT | PROC_FILLSTATUS);
    if (table) {
        process_list = read_table(table);
        closeproc(table);
    }
    pthread_mutex_unlock(&turn);
    return process_list;
}
#endif

static int by_pid(const void *left, const void *right) {
    return ((const ListedProcess *)left)->pid - ((const ListedProcess *)right)->pid;
}

ProcessList *process_list_take(void) {
    ProcessList *process_list = read_processes();
    if (process_list)
        qsort(process_list->entries, process_list->count, sizeof(ListedProcess), by_pid);
    return process_list;
}

const ListedProcess *process_list_find(const ProcessList *process_list, pid_t pid) {
    return bsearch(&(ListedProcess){.pid = pid}, process_list->entries, process_list->count, sizeof(ListedProcess),
                   by_pid);
}

double process_list_growth(const ProcessList *earlier, const ListedProcess *entry) {
    const ListedProcess *then = process_list_find(earlier, entry->pid);
    return entry->held - (then && then->start_ticks == entry->start_ticks ? then->held : 0);
}

static int by_parent_pid(const void *left, const void *right) {
    return ((const ListedProcess *)left)->parent - ((const ListedProcess *)right)->parent ?: by_pid(left, right);
}

void process_list_sort_by_parent(ProcessList *process_list) {
    qsort(process_list->entries, process_list->count, sizeof(ListedProcess), by_parent_pid);
}

size_t process_list_first_child(const ProcessList *by_parent, pid_t parent) {
    const ListedProcess *entry = by_parent->entries, *end = entry + by_parent->count;
    while (entry < end) {
        const ListedProcess *middle = entry + (end - entry) / 2;
        if (middle->parent < parent)
            entry = middle + 1;
        else
            end = middle;
    }
    return (size_t)(entry - by_parent->entries);
}

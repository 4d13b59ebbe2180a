#include "recorder/upkeep.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "recorder/place.h"
#include "recorder/table.h"

#define MAX_CALLERS_AT_ONCE 16
#define MAX_CHECKS_AT_ONCE 64
/* A large block is measured in this many runs of pages, spread evenly. */
#define RESIDENCY_RUNS 8
#define RUN_PAGES 128

#define HEAP_INTERVAL_S 1.0
/* mallinfo2 walks the free lists with their locks held. It gets this share of the time, and once a call takes longer
 * than the maximum it is not made again. */
#define HEAP_BUDGET 0.001
#define MAX_HEAP_COST_S 0.02

static void name_callers(void) {
    for (int index = 1, count = 0; index < TABLE_CALLERS && count < MAX_CALLERS_AT_ONCE; index++, count++) {
        Table *table = table_lock();
        while (table && index < TABLE_CALLERS && (!table->callers[index].address || table->callers[index].is_named))
            index++;
        uintptr_t address = table && index < TABLE_CALLERS ? table->callers[index].address : 0;
        if (table)
            table_unlock();
        if (!address)
            return;
        /* Without our lock: dladdr waits for a dlopen, whose constructors allocate. */
        Dl_info info = {0};
        dladdr((void *)address, &info); // NOLINT(performance-no-int-to-ptr)
        const char *path = info.dli_fname ?: "";
        if (table_lock()) {
            table->callers[index].library = place_add_name(table, path, strlen(path));
            table->callers[index].is_named = true;
            table_unlock();
        }
    }
}

static uint8_t resident_percent(uintptr_t address, double size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), pages = (size_t)size / page, resident = 0;
    size_t stride = pages / RESIDENCY_RUNS, run = stride < RUN_PAGES ? stride : RUN_PAGES;
    for (size_t i = 0; i < RESIDENCY_RUNS && run > 0; i++) {
        unsigned char states[RUN_PAGES] = {0};
        uintptr_t start = address - address % page + i * stride * page;
        mincore((void *)start, run * page, states); // NOLINT(performance-no-int-to-ptr)
        for (size_t j = 0; j < run; j++)
            resident += states[j] & 1;
    }
    return run > 0 ? (uint8_t)(100 * resident / (RESIDENCY_RUNS * run)) : 100;
}

static bool is_gone(TableKind kind, int number) {
    if (kind == KIND_DESCRIPTOR)
        return fcntl(number, F_GETFD) < 0;
    return (kind == KIND_THREAD ? syscall(SYS_tgkill, getpid(), number, 0) : kill(number, 0)) < 0 && errno == ESRCH;
}

static bool needs_check(const Table *table, size_t slot) {
    const TableSample *sample = &table->samples[slot];
    TableKind kind = table->sites[sample->site].place.kind;
    return kind <= KIND_MMAP ? sample->is_whole && sample->resident_percent != 100 : kind != KIND_SEGMENT;
}

/* The system calls are made without the lock, so the slot may have changed meanwhile. */
static void check_slot(Table *table, size_t slot) {
    if (!table_lock())
        return;
    uint64_t key = table->keys[slot];
    TableSample sample = table->samples[slot];
    TableKind kind = table->sites[sample.site].place.kind;
    table_unlock();
    bool has_gone = key && kind > KIND_MMAP && kind != KIND_SEGMENT && is_gone(kind, (int)(uint32_t)key);
    uint8_t percent = key && kind <= KIND_MMAP ? resident_percent(key, sample.amount) : 0;
    if (!key || !table_lock())
        return;
    if (table->keys[slot] == key && table->samples[slot].born_tick == sample.born_tick) {
        table->samples[slot].resident_percent = percent;
        if (has_gone)
            table_drop_sample(slot);
    }
    table_unlock();
}

void upkeep_samples(void) {
    static size_t slot;
    name_callers();
    Table *table = table_lock();
    if (!table)
        return;
    table_unlock();
    for (int seen = 0, checked = 0; seen < TABLE_SAMPLES && checked < MAX_CHECKS_AT_ONCE; seen++) {
        slot = (slot + 1) % TABLE_SAMPLES;
        if (table->keys[slot] && needs_check(table, slot)) {
            check_slot(table, slot);
            checked++;
        }
    }
}

/* glibc has it from 2.33 on, and the recorder must load under 2.28. */
typedef struct HeapInfo {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
} HeapInfo;

static double thread_cpu_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double upkeep_heap(double now_s) {
    static HeapInfo (*read_heap)(void);
    static double due_s;
    if (now_s < due_s)
        return -1;
    read_heap = read_heap ?: (HeapInfo(*)(void))dlsym(RTLD_DEFAULT, "mallinfo2");
    double start_s = thread_cpu_s();
    HeapInfo heap = read_heap ? read_heap() : (HeapInfo){0};
    double cost_s = thread_cpu_s() - start_s;
    due_s = !read_heap || cost_s > MAX_HEAP_COST_S ? __builtin_inf() : now_s + HEAP_INTERVAL_S + cost_s / HEAP_BUDGET;
    Table *table = table_lock();
    if (table) {
        TableHighs *highs = &table->highs;
        highs->has_heap = heap.arena > 0 && cost_s <= MAX_HEAP_COST_S;
        highs->heap = (double)heap.arena > highs->heap ? (double)heap.arena : highs->heap;
        highs->heap_in_use = (double)heap.uordblks > highs->heap_in_use ? (double)heap.uordblks : highs->heap_in_use;
        table_unlock();
    }
    return (double)heap.fordblks;
}

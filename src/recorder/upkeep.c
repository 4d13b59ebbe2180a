#include "recorder/upkeep.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/clock.h"
#include "recorder/place.h"
#include "recorder/table.h"

#define MAX_CALLERS_AT_ONCE 16
/* System calls in one round of checks. A run of pages takes one, and about 2 microseconds. */
#define MAX_CALLS_AT_ONCE 512
#define RUN_PAGES 1024
/* Of a larger block, this many runs are measured, spread evenly. */
#define MAX_RUNS 256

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

float upkeep_resident_bytes(uintptr_t address, double size, int *calls) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), pages = (size_t)size / page, seen = 0, resident = 0;
    size_t stride = pages / MAX_RUNS > RUN_PAGES ? pages / MAX_RUNS : RUN_PAGES;
    for (size_t first = 0; first < pages; first += stride, ++*calls) {
        unsigned char states[RUN_PAGES] = {0};
        size_t run = pages - first < RUN_PAGES ? pages - first : RUN_PAGES;
        uintptr_t start = address - address % page + first * page;
        mincore((void *)start, run * page, states); // NOLINT(performance-no-int-to-ptr)
        for (size_t i = 0; i < run; i++)
            resident += states[i] & 1;
        seen += run;
    }
    return (float)(resident == seen ? size : size * (double)resident / (double)seen);
}

static bool is_gone(TableKind kind, int number) {
    if (kind == KIND_DESCRIPTOR)
        return fcntl(number, F_GETFD) < 0;
    return (kind == KIND_THREAD ? syscall(SYS_tgkill, getpid(), number, 0) : kill(number, 0)) < 0 && errno == ESRCH;
}

static bool needs_check(const Table *table, size_t slot) {
    const TableSample *sample = &table->samples[slot];
    TableKind kind = table->sites[sample->site].place.kind;
    return kind <= KIND_SHARED ? sample->is_whole && sample->resident < sample->amount : kind != KIND_SEGMENT;
}

/* The system calls are made without the lock, so the slot may have changed meanwhile. Returns how many it made. */
static int check_slot(Table *table, size_t slot, bool is_regular) {
    int calls = 1;
    if (!table_lock())
        return calls;
    uint64_t key = table->keys[slot];
    TableSample sample = table->samples[slot];
    TableKind kind = table->sites[sample.site].place.kind;
    table_unlock();
    bool has_gone = key && kind > KIND_SHARED && kind != KIND_SEGMENT && is_gone(kind, (int)(uint32_t)key);
    float resident = key && kind <= KIND_SHARED ? upkeep_resident_bytes(key, sample.amount, &calls) : 0;
    if (!key || !table_lock())
        return calls;
    TableSample *now = &table->samples[slot];
    if (table->keys[slot] == key && now->born_tick == sample.born_tick) {
        now->is_settled = is_regular && resident <= now->resident;
        now->resident = resident > now->resident ? resident : now->resident; /* swapped pages still count */
        if (has_gone)
            table_drop_sample(slot);
    }
    table_unlock();
    return calls;
}

void upkeep_samples(bool has_thread) {
    static size_t slot;
    if (has_thread)
        name_callers();
    Table *table = table_lock();
    if (!table)
        return;
    table_unlock();
    for (int seen = 0, calls = 0; seen < TABLE_SAMPLES && calls < MAX_CALLS_AT_ONCE; seen++) {
        slot = (slot + 1) % TABLE_SAMPLES;
        /* Without a thread, we are called just as a block has been made, and before it is filled. */
        if (table->keys[slot] && needs_check(table, slot) &&
            (has_thread || table->samples[slot].born_tick + 1 < table->highs.tick))
            calls += check_slot(table, slot, has_thread);
    }
}

uint32_t upkeep_failures(void) {
    Table *table = table_lock();
    if (!table)
        return 0;
    uint32_t count = table->failed.count;
    table_unlock();
    return count;
}

/* glibc has it from 2.33 on, and the recorder must load under 2.28. */
typedef struct HeapInfo {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
} HeapInfo;

static HeapInfo (*read_heap)(void);

void upkeep_start(void) {
    read_heap = read_heap ?: (HeapInfo(*)(void))dlsym(RTLD_DEFAULT, "mallinfo2");
    dlerror();
}

double upkeep_heap(void) {
    static double due_s;
    if (now_s() < due_s)
        return -1;
    double start_s = seconds_of(CLOCK_THREAD_CPUTIME_ID);
    HeapInfo heap = read_heap ? read_heap() : (HeapInfo){0};
    double cost_s = seconds_of(CLOCK_THREAD_CPUTIME_ID) - start_s;
    due_s = !read_heap || cost_s > MAX_HEAP_COST_S ? __builtin_inf() : now_s() + HEAP_INTERVAL_S + cost_s / HEAP_BUDGET;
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

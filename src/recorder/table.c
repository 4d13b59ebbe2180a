#include "recorder/table.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "recorder/frames.h"
#include "recorder/large_requests.h"
#include "recorder/place.h"
#include "recorder/unwind.h"

#define MAX_CALLER_PROBES 16
/* With this many sites in use, a new one keeps only its innermost native frames, so that many share it. */
#define CROWDED_SITES (TABLE_SITES / 2)
#define CROWDED_FRAMES 4

__attribute__((aligned(4096))) uint8_t table_filter[1 << TABLE_FILTER_BITS];

static Table *table;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static bool *is_owner; /* in a page that the kernel empties for a child; NULL before Linux 4.14 */
static bool is_frozen;
static double shared_bytes; /* of all live samples */
static size_t live_sites;
static uint64_t random_state = 1;

static THREAD_LOCAL struct {
    TableLine start;
    bool is_inside, is_muted;
} thread;

static uint32_t now_tick(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint32_t)(now.tv_sec * TABLE_TICKS_PER_S + now.tv_nsec / (1000000000 / TABLE_TICKS_PER_S)) + 1;
}

static void mark_owner(void) {
    static bool has_tried;
    if (!has_tried) {
        void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        is_owner = page != MAP_FAILED && madvise(page, 1, MADV_WIPEONFORK) == 0 ? page : NULL;
    }
    has_tried = true;
    if (is_owner)
        *is_owner = true;
}

bool table_empty(void) {
    Table *fresh = mmap(table, sizeof *table, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (table ? MAP_FIXED : 0), -1, 0);
    if (fresh == MAP_FAILED)
        return false;
    if (table)
        memset(table_filter, 0, sizeof table_filter);
    table = fresh;
    place_forget_names();
    unwind_forget();
    shared_bytes = 0;
    live_sites = 0;
    return true;
}

bool table_start(double earlier_bytes) {
    if (owner != getpid()) /* the parent's may have been held at the fork */
        lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    owner = 0;
    if (is_owner)
        *is_owner = false;
    if (!table_empty())
        return false;
    table->magic = TABLE_MAGIC;
    table->started_tick = table->highs.tick = now_tick();
    table->earlier_bytes = earlier_bytes;
    thread.start = (TableLine){0};
    owner = getpid();
    mark_owner();
    __atomic_store_n(&is_frozen, false, __ATOMIC_RELEASE);
    return true;
}

/* The highs have not changed since the last call, so they are right for every mark that has fallen due since. */
static void advance(uint32_t tick) {
    uint32_t last = table->highs.tick;
    for (int level = 0; level < TABLE_MARK_LEVELS && tick >> level > last >> level; level++) {
        TableHighs *mark = &table->marks[2 * level + (tick >> level & 1)];
        *mark = table->highs;
        mark->tick = tick >> level << level;
    }
    table->highs.tick = tick;
}

/* A child of a raw clone has run no handler, and must not write its parent's table. A system call to find that out
 * would be a third of the recorder's cost. */
Table *table_lock(void) {
    if (thread.is_inside || table_is_frozen() || (is_owner ? !*is_owner : getpid() != owner))
        return NULL;
    thread.is_inside = true;
    pthread_mutex_lock(&lock);
    if (is_frozen) {
        table_unlock();
        return NULL;
    }
    uint32_t tick = now_tick();
    if (tick > table->highs.tick)
        advance(tick);
    return table;
}

void table_unlock(void) {
    pthread_mutex_unlock(&lock);
    thread.is_inside = false;
}

int table_share(void) {
    struct rlimit file_size; /* a write past it would raise SIGXFSZ */
    if (!table || getrlimit(RLIMIT_FSIZE, &file_size) < 0 || file_size.rlim_cur < sizeof *table)
        return -1;
    int fd = memfd_create(TABLE_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    bool is_shared = false;
    if (table_lock()) {
        is_shared =
            write(fd, table, sizeof *table) == sizeof *table &&
            fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
            mmap(table, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) == table;
        table_unlock();
    }
    if (!is_shared)
        close(fd);
    return is_shared ? fd : -1;
}

static size_t first_slot(uint64_t key) {
    return (size_t)table_hash(key) * TABLE_WAYS % TABLE_SAMPLES;
}

/* TABLE_SAMPLES if it is not there. It needs no lock, since a sample never moves. */
static size_t find_slot(uint64_t key, size_t first) {
    for (size_t slot = first; slot < first + TABLE_WAYS; slot++)
        if (__atomic_load_n(&table->keys[slot], __ATOMIC_RELAXED) == key)
            return slot;
    return TABLE_SAMPLES;
}

void table_drop_sample(size_t slot) {
    TableSite *site = &table->sites[table->samples[slot].site];
    site->live = --site->samples > 0 ? site->live - table->samples[slot].amount : 0;
    live_sites -= site->samples == 0;
    shared_bytes -= site->place.kind == KIND_SHARED ? table->samples[slot].amount : 0;
    table_filter[table_hash(table->keys[slot])]--;
    __atomic_store_n(&table->keys[slot], 0, __ATOMIC_RELAXED);
}

static void put_sample(size_t slot, uint64_t key, TableSample sample) {
    TableSite *site = &table->sites[sample.site];
    table->samples[slot] = sample;
    live_sites += site->samples++ == 0;
    site->live += sample.amount;
    shared_bytes += site->place.kind == KIND_SHARED ? sample.amount : 0;
    if (site->live > table->highs.of_site[sample.site])
        table->highs.of_site[sample.site] = (float)site->live;
    table_filter[table_hash(key)]++;
    __atomic_store_n(&table->keys[slot], key, __ATOMIC_RELAXED);
}

static double random_share(void) {
    random_state = random_state * UINT64_C(6364136223846793005) + 1;
    return (double)(random_state >> 11) / (double)(UINT64_C(1) << 53);
}

static bool counts_bytes(const TableSample *sample) {
    return table->sites[sample->site].place.kind <= KIND_SHARED;
}

/* In a full bucket, the two smallest samples of bytes become one. It is either, with a chance by its amount, and stands
 * for both, so every site's sum stays right on average. */
static void insert(uint64_t key, TableSample sample) {
    size_t first = first_slot(key), slot = find_slot(0, first);
    if (slot < TABLE_SAMPLES) {
        put_sample(slot, key, sample);
        return;
    }
    size_t least = TABLE_SAMPLES, second = TABLE_SAMPLES;
    for (slot = first; slot < first + TABLE_WAYS; slot++) {
        if (!counts_bytes(&table->samples[slot]))
            continue;
        if (least == TABLE_SAMPLES || table->samples[slot].amount < table->samples[least].amount) {
            second = least;
            least = slot;
        } else if (second == TABLE_SAMPLES || table->samples[slot].amount < table->samples[second].amount) {
            second = slot;
        }
    }
    if (second == TABLE_SAMPLES)
        return;
    TableSample merged = table->samples[least];
    uint64_t merged_key = table->keys[least];
    table_drop_sample(least);
    TableSample other = sample;
    uint64_t other_key = key;
    if (!counts_bytes(&sample) || sample.amount > table->samples[second].amount) {
        other = table->samples[second];
        other_key = table->keys[second];
        table_drop_sample(second);
        put_sample(second, key, sample);
    }
    float sum = merged.amount + other.amount;
    if (random_share() * sum < other.amount) {
        merged = other;
        merged_key = other_key;
    }
    merged.amount = sum;
    merged.is_whole = false;
    put_sample(least, merged_key, merged);
}

/* 0 if there is no room for it. */
static uint16_t find_caller(const void *address) {
    for (unsigned i = 0; address && i < MAX_CALLER_PROBES; i++) {
        unsigned index = 1 + (table_hash((uintptr_t)address) + i) % (TABLE_CALLERS - 1);
        TableCaller *caller = &table->callers[index];
        if (caller->address == (uintptr_t)address || !caller->address) {
            caller->address = (uintptr_t)address;
            return (uint16_t)index;
        }
    }
    return 0;
}

static uint64_t hash_words(const void *bytes, size_t size) {
    uint64_t hash = 0;
    for (uint64_t word, at = 0; at < size; at += sizeof word) {
        memcpy(&word, (const char *)bytes + at, sizeof word);
        hash = (hash ^ hash >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

/* A new site takes the slot of the one that has been unused for longest. TABLE_SITES if all have live samples. */
static size_t find_site(const TablePlace *place, bool may_add) {
    size_t first = (hash_words(place, sizeof *place) >> 40) * TABLE_WAYS % TABLE_SITES, oldest = TABLE_SITES;
    for (size_t i = 0; i < 2 * (size_t)TABLE_WAYS; i++) {
        size_t index = (first + i) % TABLE_SITES;
        const TableSite *site = &table->sites[index];
        if (site->used_tick && memcmp(&site->place, place, sizeof *place) == 0)
            return index;
        if (site->samples == 0 && (oldest == TABLE_SITES || site->used_tick < table->sites[oldest].used_tick))
            oldest = index;
    }
    if (oldest == TABLE_SITES || !may_add)
        return TABLE_SITES;
    for (int mark = 0; table->sites[oldest].used_tick && mark < TABLE_MARKS; mark++)
        table->marks[mark].of_site[oldest] = 0;
    table->highs.of_site[oldest] = 0;
    table->sites[oldest] = (TableSite){.place = *place};
    return oldest;
}

/* `stack` may be NULL. */
static size_t find_site_with_stack(TablePlace place, const TableStack *stack) {
    if (!stack || !stack->frames[0].object)
        return find_site(&place, true);
    size_t depth = TABLE_FRAMES;
    place.stack_hash = hash_words(stack, sizeof *stack);
    size_t site = find_site(&place, live_sites < CROWDED_SITES);
    if (site == TABLE_SITES) {
        depth = CROWDED_FRAMES;
        place.stack_hash = hash_words(stack, depth * sizeof(TableFrame));
        site = find_site(&place, true);
    }
    if (site < TABLE_SITES && !table->sites[site].used_tick) {
        table->stacks[site] = (TableStack){0};
        memcpy(&table->stacks[site], stack, depth * sizeof(TableFrame));
    }
    return site;
}

/* Not inlined, so that only a new stack needs room for a trace. */
__attribute__((noinline)) static const TableStack *unwind_unlocked(const void *caller, const void *position) {
    Trace trace;
    pthread_mutex_unlock(&lock);
    unwind_take(caller, &trace);
    pthread_mutex_lock(&lock);
    return unwind_remember(table, &trace, caller, position);
}

/* NULL if native frames are not recorded. It may let go of the lock meanwhile. */
static const TableStack *take_native_stack(const void *caller) {
    const void *position = __builtin_frame_address(0);
    return caller && unwind_is_on() ? unwind_recall(caller, position) ?: unwind_unlocked(caller, position) : NULL;
}

static void add_at(const TablePlace *place, const TableStack *stack, NewSample sample) {
    size_t slot = find_slot(sample.key, first_slot(sample.key)), site = find_site_with_stack(*place, stack);
    if (slot < TABLE_SAMPLES)
        table_drop_sample(slot);
    if (site == TABLE_SITES)
        return;
    table->sites[site].used_tick = table->highs.tick;
    insert(sample.key, (TableSample){.amount = (float)sample.amount,
                                     .resident = TABLE_RESIDENT_UNKNOWN,
                                     .born_tick = table->highs.tick,
                                     .site = (uint16_t)site,
                                     .is_whole = sample.is_whole,
                                     .is_zeroed = sample.is_zeroed});
}

void table_add(NewSample sample) {
    int saved_errno = errno;
    /* A child of vfork shares our heap, but not our descriptors. */
    if (!thread.is_muted && !table_is_frozen() && (sample.kind <= KIND_SHARED || getpid() == owner) && table_lock()) {
        const TableStack *stack = take_native_stack(sample.caller);
        TablePlace place = {.thread_start = thread.start, .caller = find_caller(sample.caller), .kind = sample.kind};
        place_take_stack(table, &place);
        add_at(&place, stack, sample);
        if (sample.is_whole && place.lines[0].file)
            large_requests_note(sample.amount, table->names + place.lines[0].file, place.lines[0].line);
        table_unlock();
    }
    errno = saved_errno;
}

void table_remove(uint64_t key) {
    if (!key || !table || find_slot(key, first_slot(key)) == TABLE_SAMPLES)
        return;
    int saved_errno = errno;
    if (table_lock()) {
        size_t slot = find_slot(key, first_slot(key));
        if (slot < TABLE_SAMPLES)
            table_drop_sample(slot);
        table_unlock();
    }
    errno = saved_errno;
}

static void note_shortage(TableShortage *shortage, double bytes, double capacity, const void *caller) {
    const TableStack *stack = take_native_stack(caller);
    *shortage =
        (TableShortage){.bytes = bytes, .capacity = capacity, .tick = table->highs.tick, .count = shortage->count + 1};
    shortage->place.caller = find_caller(caller);
    if (stack)
        shortage->stack = *stack;
    place_take_stack(table, &shortage->place);
}

void table_note_failure(double bytes, const void *caller) {
    int saved_errno = errno;
    if (!thread.is_muted && table_lock()) {
        note_shortage(&table->failed, bytes, 0, caller);
        table_unlock();
    }
    errno = saved_errno;
}

void table_note_mapping(double bytes, double capacity, double free_bytes) {
    if (table_lock()) {
        if (shared_bytes + bytes > free_bytes)
            note_shortage(&table->overextended, bytes, capacity, NULL);
        table_unlock();
    }
}

/* The search takes no lock, so that the job's threads need not wait for it. */
bool table_find_line(uintptr_t address, const char **ret_file, uint32_t *ret_line) {
    for (size_t slot = 0; table && slot < TABLE_SAMPLES; slot++) {
        uint64_t key = __atomic_load_n(&table->keys[slot], __ATOMIC_RELAXED);
        const TableSample *sample = &table->samples[slot];
        if (!key || address < key || (double)(address - key) >= (sample->is_whole ? sample->amount : 1))
            continue;
        TableLine line = table->sites[sample->site].place.lines[0];
        *ret_file = table->names + line.file;
        *ret_line = line.line;
        return line.file != 0;
    }
    return false;
}

TablePlace table_take_place(void) {
    TablePlace place = {.kind = KIND_THREAD};
    if (table_lock()) {
        place_take_stack(table, &place);
        table_unlock();
    }
    return place;
}

void table_enter_thread(const TablePlace *started_at, uint32_t thread_id) {
    thread.start = started_at->lines[0];
    if (table_lock()) {
        add_at(started_at, NULL, (NewSample){table_key(KIND_THREAD, thread_id), KIND_THREAD, .amount = 1});
        table_unlock();
    }
}

void table_mute_thread(void) {
    thread.is_muted = true;
}

void table_freeze(void) {
    bool is_locked = table_lock();
    frames_stop();
    __atomic_store_n(&is_frozen, true, __ATOMIC_RELAXED);
    if (is_locked)
        table_unlock();
}

bool table_is_frozen(void) {
    return __atomic_load_n(&is_frozen, __ATOMIC_ACQUIRE);
}

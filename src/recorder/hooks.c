#include "recorder/hooks.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "recorder/children.h"
#include "recorder/patch.h"
#include "recorder/table.h"
#include "recorder/unwind.h"

/* On average, one in this many bytes is sampled. The gaps vary by half of it, so that they cannot keep step with a
 * loop. */
#define SAMPLE_BYTES (256 << 10)
/* A block of this size is longer than any gap, and is always recorded as what it is. */
#define WHOLE_BYTES (SAMPLE_BYTES + SAMPLE_BYTES / 2)

#define CALLER __builtin_return_address(0)
#define RARELY(condition) __builtin_expect(!!(condition), 0)

static struct {
    void (*free)(void *);
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t), *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*mmap)(void *, size_t, int, int, int, off_t), *(*mmap64)(void *, size_t, int, int, int, off_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
    int (*munmap)(void *, size_t);
    int (*open)(const char *, int, ...), (*open64)(const char *, int, ...);
    int (*socket)(int, int, int), (*socketpair)(int, int, int, int *), (*pipe2)(int *, int);
    int (*accept4)(int, void *, void *, int);
    int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    pid_t (*fork)(void);
} real;

static AddressRange allocator;
static AfterSample *after_sample;

static THREAD_LOCAL struct {
    int32_t bytes_left; /* until the next sample; 0 or less at a thread's start */
    uint32_t random;
} sampler;

static int32_t next_gap(void) {
    sampler.random = sampler.random * 1664525 + 1013904223;
    return SAMPLE_BYTES / 2 + (int32_t)(sampler.random >> 8) % SAMPLE_BYTES;
}

/* How a block was asked for. */
typedef enum Call { BY_MALLOC, BY_CALLOC, BY_MMAP, BY_SHARED_MMAP } Call;

void hooks_call_after_sample(AfterSample *call) {
    __atomic_store_n(&after_sample, call, __ATOMIC_RELAXED);
}

/* Not from mmap, whose caller may be an allocator that holds its lock. */
static void note_sample(Call call, double amount, bool has_failed) {
    AfterSample *after = __atomic_load_n(&after_sample, __ATOMIC_RELAXED);
    if (after && call <= BY_CALLOC)
        after(amount, has_failed);
}

__attribute__((noinline)) static void *sample_block(void *block, size_t size, Call call, const void *caller) {
    static const TableKind kinds[] = {KIND_MALLOC, KIND_MALLOC, KIND_MMAP, KIND_SHARED};
    uintptr_t key = (uintptr_t)block;
    if (!block) {
        if (size > 0) /* realloc frees a block that is to have no size */
            table_note_failure((double)size, caller);
        note_sample(call, 0, size > 0);
        return NULL;
    }
    if (!sampler.random) {
        sampler.random = (uint32_t)((uintptr_t)&sampler >> 6 ^ key) | 1;
        sampler.bytes_left = next_gap() / 2;
    }
    double amount = size >= WHOLE_BYTES ? (double)size : 0;
    if (size < WHOLE_BYTES)
        for (sampler.bytes_left -= (int32_t)size; sampler.bytes_left <= 0; sampler.bytes_left += next_gap())
            amount += SAMPLE_BYTES;
    if (amount > 0)
        table_add((NewSample){key, kinds[call], amount, size >= WHOLE_BYTES, call != BY_MALLOC, caller});
    else /* a sample at this address was freed by some way round our hook */
        table_remove(key);
    note_sample(call, amount, false);
    return block;
}

static inline void *made(void *block, size_t size, Call call, const void *caller) {
    if (RARELY(size >= (size_t)sampler.bytes_left || !block || table_may_have((uintptr_t)block)))
        return sample_block(block, size, call, caller);
    sampler.bytes_left -= (int32_t)size;
    return block;
}

/* Before the block is given back, since another thread may get its address at once. */
static inline void dropped(void *block) {
    if (RARELY(table_may_have((uintptr_t)block)))
        table_remove((uintptr_t)block);
}

static void hook_free(void *block) {
    dropped(block);
    real.free(block);
}

static void *hook_malloc(size_t size) {
    return made(real.malloc(size), size, BY_MALLOC, CALLER);
}

static void *hook_calloc(size_t count, size_t size) {
    return made(real.calloc(count, size), count * size, BY_CALLOC, CALLER);
}

static void *hook_realloc(void *block, size_t size) {
    dropped(block);
    return made(real.realloc(block, size), size, BY_MALLOC, CALLER);
}

static void *hook_memalign(size_t alignment, size_t size) {
    return made(real.memalign(alignment, size), size, BY_MALLOC, CALLER);
}

static void *hook_aligned_alloc(size_t alignment, size_t size) {
    return made(real.aligned_alloc(alignment, size), size, BY_MALLOC, CALLER);
}

static int hook_posix_memalign(void **ret, size_t alignment, size_t size) {
    int r = real.posix_memalign(ret, alignment, size);
    if (r == 0)
        made(*ret, size, BY_MALLOC, CALLER);
    else if (r == ENOMEM)
        sample_block(NULL, size, BY_MALLOC, CALLER);
    return r;
}

/* Only a file in memory has seals. */
static void mapped_file(void *block, size_t size, int fd, const void *caller) {
    int saved_errno = errno;
    struct statfs space;
    if (!table_is_frozen() && fcntl(fd, F_GET_SEALS) >= 0) {
        if (fstatfs(fd, &space) == 0 && space.f_blocks > 0)
            table_note_mapping((double)size, (double)space.f_blocks * (double)space.f_bsize,
                               (double)space.f_bavail * (double)space.f_bsize);
        made(block, size, BY_SHARED_MMAP, caller);
    }
    errno = saved_errno;
}

/* What a preloaded allocator maps for itself is counted when it is handed out. */
static void *mapped(void *block, size_t size, int rights, int flags, int fd, const void *caller) {
    bool is_allocators = (uintptr_t)caller >= allocator.start && (uintptr_t)caller < allocator.end;
    if (block == MAP_FAILED || !(rights & PROT_WRITE) || is_allocators)
        return block;
    if (flags & MAP_ANONYMOUS)
        made(block, size, flags & MAP_SHARED ? BY_SHARED_MMAP : BY_MMAP, caller);
    else if (flags & MAP_SHARED)
        mapped_file(block, size, fd, caller);
    return block;
}

static void *hook_mmap(void *address, size_t size, int rights, int flags, int fd, off_t offset) {
    return mapped(real.mmap(address, size, rights, flags, fd, offset), size, rights, flags, fd, CALLER);
}

static void *hook_mmap64(void *address, size_t size, int rights, int flags, int fd, off_t offset) {
    return mapped(real.mmap64(address, size, rights, flags, fd, offset), size, rights, flags, fd, CALLER);
}

static int hook_munmap(void *address, size_t size) {
    dropped(address);
    return real.munmap(address, size);
}

/* On x86-64 and arm64, a variable argument of this kind is passed like a fixed one. */
static void *hook_mremap(void *address, size_t old_size, size_t size, int flags, void *target) {
    bool was_sampled = table_may_have((uintptr_t)address);
    dropped(address);
    void *block = real.mremap(address, old_size, size, flags, target);
    return was_sampled ? mapped(block, size, PROT_WRITE, MAP_ANONYMOUS, -1, CALLER) : block;
}

/* close() is not hooked. A sample goes when its number is used again, or the upkeep finds it closed. */
static int opened(int fd) {
    if (fd >= 0)
        table_add((NewSample){table_key(KIND_DESCRIPTOR, (uint32_t)fd), KIND_DESCRIPTOR, .amount = 1});
    return fd;
}

static int opened_pair(int r, const int *fds) {
    for (int i = 0; r == 0 && i < 2; i++)
        opened(fds[i]);
    return r;
}

static int hook_open(const char *path, int flags, mode_t mode) {
    return opened(real.open(path, flags, mode));
}

static int hook_open64(const char *path, int flags, mode_t mode) {
    return opened(real.open64(path, flags, mode));
}

static int hook_socket(int domain, int type, int protocol) {
    return opened(real.socket(domain, type, protocol));
}

static int hook_accept4(int listener, void *address, void *size, int flags) {
    return opened(real.accept4(listener, address, size, flags));
}

static int hook_socketpair(int domain, int type, int protocol, int *fds) {
    return opened_pair(real.socketpair(domain, type, protocol, fds), fds);
}

static int hook_pipe2(int *fds, int flags) {
    return opened_pair(real.pipe2(fds, flags), fds);
}

static pid_t hook_fork(void) {
    pid_t pid = real.fork();
    if (pid > 0)
        table_add((NewSample){table_key(KIND_CHILD, (uint32_t)pid), KIND_CHILD, .amount = 1});
    return pid;
}

typedef struct ThreadStart {
    void *(*run)(void *), *argument;
    TablePlace place;
} ThreadStart;

static void *start_thread(void *context) {
    ThreadStart start = *(ThreadStart *)context;
    uint32_t id = (uint32_t)syscall(SYS_gettid);
    free(context);
    table_enter_thread(&start.place, id);
    void *result = start.run(start.argument);
    table_remove(table_key(KIND_THREAD, id));
    return result;
}

/* Only a thread that the user's code starts is followed. */
static int hook_pthread_create(pthread_t *ret, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    unwind_note_thread();
    TablePlace place = table_take_place();
    ThreadStart *start = place.lines[0].file ? malloc(sizeof *start) : NULL;
    if (!start)
        return real.pthread_create(ret, attributes, run, argument);
    *start = (ThreadStart){run, argument, place};
    int r = real.pthread_create(ret, attributes, start_thread, start);
    if (r != 0)
        free(start);
    return r;
}

/* Nothing is sampled until all that frees it is hooked. */
bool hooks_install(void) {
    static const Patch freeing[] = {PATCH(free), PATCH(munmap)};
    static const Patch making[] = {PATCH(realloc),       PATCH(mremap),        PATCH(malloc),         PATCH(calloc),
                                   PATCH(memalign),      PATCH(aligned_alloc), PATCH(posix_memalign), PATCH(mmap),
                                   PATCH(mmap64),        PATCH(open),          PATCH(open64),         PATCH(socket),
                                   PATCH(accept4),       PATCH(socketpair),    PATCH(pipe2),          PATCH(fork),
                                   PATCH(pthread_create)};
    return patch_all(freeing, sizeof freeing / sizeof *freeing, &allocator) &&
           patch_all(making, sizeof making / sizeof *making, NULL) && children_install();
}

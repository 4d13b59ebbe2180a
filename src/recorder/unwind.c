#include "recorder/unwind.h"

#include <elf.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "recorder/place.h"
#include "recorder/python.h"

#define MAX_OWN_FRAMES 8
#define MAX_PATH 512
#define MAX_BUILD_ID 32
#define CACHE_BITS 8

typedef struct Known {
    const void *caller, *position;
    int count;
    const void *callers[TABLE_FRAMES];
    const void *const *slots[TABLE_FRAMES];
    TableStack stack;
} Known;

static Known cache[1 << CACHE_BITS];
static char program[MAX_PATH];
static bool is_on, has_threads, has_cache;

/* Another thread may have held the linker's lock at the fork, and in the child it would never let go. */
static void on_fork_in_child(void) {
    is_on = is_on && !has_threads;
}

void unwind_start(void) {
    (void)!readlink("/proc/self/exe", program, sizeof program - 1);
    is_on = pthread_atfork(NULL, NULL, on_fork_in_child) == 0;
}

bool unwind_is_on(void) {
    return is_on;
}

void unwind_note_thread(void) {
    has_threads = true;
}

typedef struct Walk {
    Trace *trace;
    const void *first;
    int skipped;
} Walk;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    Walk *walk = argument;
    Trace *trace = walk->trace;
    // NOLINTBEGIN(performance-no-int-to-ptr)
    const void *caller = (const void *)_Unwind_GetIP(context);
    const void *const *slot = (const void *const *)_Unwind_GetCFA(context) - 1;
    // NOLINTEND(performance-no-int-to-ptr)
    if (trace->count == 0 && caller != walk->first)
        return ++walk->skipped < MAX_OWN_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
    if (!caller)
        return _URC_END_OF_STACK;
    trace->callers[trace->count] = caller;
    trace->slots[trace->count] = slot;
    return ++trace->count < TABLE_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool contains(const struct dl_phdr_info *info, const void *address) {
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++)
        if (header->p_type == PT_LOAD && (uintptr_t)address - info->dlpi_addr - header->p_vaddr < header->p_memsz)
            return true;
    return false;
}

static size_t padded(size_t size, size_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

static struct TraceObject describe(const struct dl_phdr_info *info) {
    struct TraceObject object = {.base = info->dlpi_addr, .path = *info->dlpi_name ? info->dlpi_name : program};
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        const uint8_t *notes =
            (const uint8_t *)(info->dlpi_addr + header->p_vaddr); // NOLINT(performance-no-int-to-ptr)
        if (header->p_type != PT_NOTE || !contains(info, notes))
            continue;
        size_t alignment = header->p_align == 8 ? 8 : 4;
        for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= header->p_memsz;) {
            const ElfW(Nhdr) *note = (const void *)(notes + at);
            size_t value = padded(at + sizeof *note + note->n_namesz, alignment);
            at = padded(value + note->n_descsz, alignment);
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" && at <= header->p_memsz &&
                note->n_descsz <= MAX_BUILD_ID && memcmp(note + 1, "GNU", sizeof "GNU") == 0)
                return (struct TraceObject){object.base, object.path, notes + value, note->n_descsz};
        }
    }
    return object;
}

/* What we point to stays, since no library is unloaded while a call through it is on the stack. */
static int find_objects(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *argument) {
    Trace *trace = argument;
    for (int i = 0; i < trace->count; i++)
        if (contains(info, trace->callers[i]) && !(Py_IsInitialized && contains(info, (const void *)Py_IsInitialized)))
            trace->objects[i] = describe(info);
    return 0;
}

void unwind_take(const void *caller, Trace *ret) {
    *ret = (Trace){0};
    _Unwind_Backtrace(add_frame, &(Walk){ret, caller, 0});
    dl_iterate_phdr(find_objects, ret);
}

static Known *cache_entry(const void *caller, const void *position) {
    const uint64_t factor = UINT64_C(0x9e3779b97f4a7c15);
    return &cache[((uintptr_t)caller * factor ^ (uintptr_t)position) * factor >> (64 - CACHE_BITS)];
}

/* Innermost first: each return address that is still in its place vouches that the next place is on our stack. Only
 * x86-64 keeps them right below the caller's frame, so elsewhere nothing is recalled. */
const TableStack *unwind_recall(const void *caller, const void *position) {
    const Known *known = cache_entry(caller, position);
    if (known->caller != caller || known->position != position)
        return NULL;
    for (int i = 0; i < known->count; i++)
        if (*known->slots[i] != known->callers[i])
            return NULL;
    return &known->stack;
}

static uint32_t add_object(Table *table, const struct TraceObject *object) {
    char name[2 * MAX_BUILD_ID + 1 + MAX_PATH], *at = name;
    for (size_t i = 0; i < 2 * object->build_id_size; i++)
        *at++ = "0123456789abcdef"[object->build_id[i / 2] >> (i % 2 ? 0 : 4) & 15];
    *at++ = ':';
    at = mempcpy(at, object->path, strnlen(object->path, MAX_PATH));
    return place_add_name(table, name, (size_t)(at - name));
}

const TableStack *unwind_remember(Table *table, const Trace *trace, const void *caller, const void *position) {
    Known *known = cache_entry(caller, position);
    *known = (Known){.caller = caller, .position = position};
    has_cache = true;
    for (int i = 0; i < trace->count; i++) {
        const struct TraceObject *object = &trace->objects[i];
        known->callers[i] = trace->callers[i];
        known->slots[i] = trace->slots[i];
        known->count++;
        if (i > 0 && trace->slots[i] <= trace->slots[i - 1]) /* a signal's handler, or another stack */
            known->caller = NULL;
        if (!object->path)
            break;
        bool is_same_object = i > 0 && object->path == object[-1].path;
        known->stack.frames[i] =
            (TableFrame){is_same_object ? known->stack.frames[i - 1].object : add_object(table, object),
                         (uint32_t)((uintptr_t)trace->callers[i] - object->base)};
    }
    return &known->stack;
}

void unwind_forget(void) {
    if (has_cache)
        memset(cache, 0, sizeof cache);
    has_cache = false;
}

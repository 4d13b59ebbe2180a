/* Two things are changed. The symbol's value in the library that defines it, so that whatever binds to it later gets
 * the hook: a library that is loaded, a lazy call, dlsym. So dlopen need not be wrapped, and no free() is missed while
 * a new library starts. And each relocation that has been bound already. */
#include "recorder/patch.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_OBJECTS 4096
#define MAX_SETS 8

typedef struct Object {
    uintptr_t base;
    const ElfW(Phdr) * headers;
    size_t header_count;
} Object;

typedef struct Objects {
    size_t count;
    Object all[MAX_OBJECTS]; /* in the order in which the linker searches them */
} Objects;

/* Patches that go in, or come out, together. */
typedef struct Task {
    const Patch *patches;
    size_t count;
    AddressRange *ret_definer;
    bool is_undo;
} Task;

static Objects known; /* those that were there when the symbols were changed */
static Task applied[MAX_SETS];
static size_t applied_count;

static void *at(uintptr_t address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static int add_object(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *context) {
    Objects *objects = context;
    objects->all[objects->count++] = (Object){info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    return objects->count == MAX_OBJECTS;
}

static const ElfW(Phdr) * find_header(const Object *object, uint32_t type, const void *inside) {
    for (const ElfW(Phdr) *header = object->headers; header < object->headers + object->header_count; header++)
        if (header->p_type == type && (!inside || (uintptr_t)inside - object->base - header->p_vaddr < header->p_memsz))
            return header;
    return NULL;
}

static uintptr_t dynamic_value(const Object *object, ElfW(Sxword) tag) {
    const ElfW(Phdr) *header = find_header(object, PT_DYNAMIC, NULL);
    for (const ElfW(Dyn) *entry = header ? at(object->base + header->p_vaddr) : NULL; entry && entry->d_tag; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The linker has made most of these absolute, but not those of the vDSO. */
static void *dynamic_pointer(const Object *object, ElfW(Sxword) tag) {
    uintptr_t value = dynamic_value(object, tag);
    return at(value && value < object->base ? value + object->base : value);
}

static bool write_word(const Object *object, uintptr_t *word, uintptr_t value) {
    const ElfW(Phdr) *segment = find_header(object, PT_LOAD, word), *relro = find_header(object, PT_GNU_RELRO, word);
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE), page = (uintptr_t)word & -page_size;
    if (!segment)
        return false;
    int rights = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    /* The last, partial page of RELRO stays writable. */
    bool is_read_only =
        !(segment->p_flags & PF_W) || (relro && page + page_size <= object->base + relro->p_vaddr + relro->p_memsz);
    if (is_read_only && mprotect(at(page), page_size, rights | PROT_WRITE) < 0)
        return false;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (is_read_only)
        mprotect(at(page), page_size, rights);
    return true;
}

typedef struct Symbols {
    ElfW(Sym) * first, *end;
} Symbols;

/* Those among which every version of the name is. */
static Symbols candidates(const Object *object, const char *name) {
    ElfW(Sym) *symbols = dynamic_pointer(object, DT_SYMTAB);
    const uint32_t *gnu = dynamic_pointer(object, DT_GNU_HASH), *classic = dynamic_pointer(object, DT_HASH);
    if (!symbols || !gnu || gnu[0] == 0)
        return (Symbols){symbols, symbols && classic ? symbols + classic[1] : symbols};
    uint32_t hash = 5381;
    while (*name)
        hash = hash * 33 + (uint8_t)*name++;
    const uint32_t *buckets = gnu + 4 + gnu[2] * (sizeof(ElfW(Addr)) / sizeof *gnu), *chain = buckets + gnu[0];
    uint32_t first = buckets[hash % gnu[0]], last = first;
    while (first > 0 && !(chain[last - gnu[1]] & 1))
        last++;
    return (Symbols){symbols + first, symbols + (first > 0 ? last + 1 : 0)};
}

static bool defines(const Object *object, const ElfW(Sym) * symbol, const char *name) {
    return symbol->st_shndx != SHN_UNDEF &&
           strcmp((char *)dynamic_pointer(object, DT_STRTAB) + symbol->st_name, name) == 0;
}

/* Not through dlsym, which may give a program's own stub for the function, and that would lead back to the hook. */
static const Object *find_definer(const Objects *objects, const Patch *patch, bool *ret_is_plain) {
    for (const Object *object = objects->all; object < objects->all + objects->count; object++) {
        Symbols symbols = candidates(object, patch->name);
        for (const ElfW(Sym) *symbol = symbols.first; symbol < symbols.end; symbol++) {
            if (defines(object, symbol, patch->name)) {
                if (at(object->base + symbol->st_value) != patch->hook)
                    *patch->original = at(object->base + symbol->st_value);
                *ret_is_plain = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
                return object;
            }
        }
    }
    return NULL;
}

static void *before(const Task *task, const Patch *patch) {
    return task->is_undo ? patch->hook : *patch->original;
}

static uintptr_t after(const Task *task, const Patch *patch) {
    return (uintptr_t)(task->is_undo ? *patch->original : patch->hook);
}

static bool patch_symbol(const Object *object, const Task *task, const Patch *patch) {
    Symbols symbols = candidates(object, patch->name);
    for (ElfW(Sym) *symbol = symbols.first; symbol < symbols.end; symbol++)
        if (defines(object, symbol, patch->name) && at(object->base + symbol->st_value) == before(task, patch) &&
            !write_word(object, &symbol->st_value, after(task, patch) - object->base))
            return false;
    return true;
}

static bool patch_relocations(const Object *object, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag, const Task *task) {
    const ElfW(Rela) *table = dynamic_pointer(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_pointer(object, DT_SYMTAB);
    size_t length = table ? dynamic_value(object, size_tag) / sizeof *table : 0;
    for (size_t i = table_tag == DT_RELA ? dynamic_value(object, DT_RELACOUNT) : 0; i < length; i++) {
        uintptr_t *word = at(object->base + table[i].r_offset);
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(table[i].r_info)];
        if (symbol == symbols || (uintptr_t)word % sizeof *word || ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
            continue;
        for (const Patch *patch = task->patches; patch < task->patches + task->count; patch++)
            if (*word && at(*word) == before(task, patch) && !write_word(object, word, after(task, patch)))
                return false;
    }
    return true;
}

static AddressRange extent_of(const Object *object) {
    AddressRange range = {UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *header = object->headers; header < object->headers + object->header_count; header++) {
        uintptr_t start = object->base + header->p_vaddr;
        if (header->p_type == PT_LOAD)
            range = (AddressRange){start < range.start ? start : range.start, start + header->p_memsz};
    }
    return range;
}

/* These two are called back with the linker's list locked, so that no library is unloaded meanwhile. Both return -1 on
 * failure. */
static int patch_symbols(__attribute__((unused)) struct dl_phdr_info *info, __attribute__((unused)) size_t size,
                         void *context) {
    const Task *task = context;
    known.count = 0;
    dl_iterate_phdr(add_object, &known);
    for (const Patch *patch = task->patches; patch < task->patches + task->count; patch++) {
        bool is_plain = true;
        const Object *definer = find_definer(&known, patch, &is_plain);
        if (definer && task->ret_definer && patch == task->patches)
            *task->ret_definer = extent_of(definer);
        if (!is_plain || (definer && !patch_symbol(definer, task, patch)))
            return -1;
    }
    return 1;
}

static int patch_if_known(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *task) {
    const Object *object = known.all;
    while (object < known.all + known.count && object->headers != info->dlpi_phdr)
        object++;
    if (object == known.all + known.count || find_header(object, PT_LOAD, (const void *)patch_all))
        return 0;
    return patch_relocations(object, DT_RELA, DT_RELASZ, task) &&
                   patch_relocations(object, DT_JMPREL, DT_PLTRELSZ, task)
               ? 0
               : -1;
}

/* A child would inherit the linker's list locked, for good. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

static void hold_forks(void) {
    pthread_mutex_lock(&fork_lock);
}

static void release_forks(void) {
    pthread_mutex_unlock(&fork_lock);
}

static bool for_each_object(int (*call)(struct dl_phdr_info *, size_t, void *), Task *task) {
    static bool has_fork_handler;
    has_fork_handler = has_fork_handler || pthread_atfork(hold_forks, release_forks, release_forks) == 0;
    hold_forks();
    int r = dl_iterate_phdr(call, task);
    release_forks();
    return r >= 0;
}

static bool carry_out(Task task) {
    if (!for_each_object(patch_symbols, &task))
        return false;
    /* dladdr waits for another thread's dlopen. That may still be writing to pages which we would make read-only. */
    dladdr((const void *)patch_all, &(Dl_info){0});
    return for_each_object(patch_if_known, &task);
}

bool patch_all(const Patch *patches, size_t count, AddressRange *ret_definer) {
    size_t index = 0;
    while (index < applied_count && applied[index].patches != patches)
        index++;
    if (index == applied_count && index < MAX_SETS)
        applied[applied_count++] = (Task){patches, count, NULL, true};
    return index < MAX_SETS && carry_out((Task){patches, count, ret_definer, false});
}

void patch_undo_all(void) {
    while (applied_count > 0)
        carry_out(applied[--applied_count]);
}

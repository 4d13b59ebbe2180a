#include "cli/attach/image.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/table_layout.h"
#include "base/text.h"

#define MAX_HEADERS 64
#define MAX_DYNAMIC_ENTRIES 512
#define MAX_CHAIN 4096
#define MAX_SYMBOL 64
#define STACK_ROOM (64 << 10)

typedef struct Mapping {
    uint64_t start, end, offset, inode;
    char rights[5];
    bool is_main_stack;
} Mapping;

bool image_read(const Image *image, uint64_t address, void *bytes, size_t size) {
    return pread(image->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool image_write(const Image *image, uint64_t address, const void *bytes, size_t size) {
    return pwrite(image->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static void read_dynamic(const Image *image, uint64_t address, LoadedObject *object) {
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES] = {0};
    (void)!pread(image->memory, entries, sizeof entries - sizeof *entries, (off_t)address);
    for (const Elf64_Dyn *entry = entries; entry->d_tag != DT_NULL; entry++) {
        uint64_t *field = entry->d_tag == DT_SYMTAB     ? &object->symbols
                          : entry->d_tag == DT_STRTAB   ? &object->strings
                          : entry->d_tag == DT_GNU_HASH ? &object->gnu_hash
                          : entry->d_tag == DT_HASH     ? &object->hash
                                                        : NULL;
        if (field) /* glibc has made them absolute, and musl has not */
            *field = entry->d_un.d_ptr + (entry->d_un.d_ptr < object->base ? object->base : 0);
    }
}

static void add_object(Image *image, uint64_t start, const char *path) {
    Elf64_Ehdr file;
    Elf64_Phdr headers[MAX_HEADERS];
    if (!image_read(image, start, &file, sizeof file) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 ||
        file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_phnum > MAX_HEADERS ||
        !image_read(image, start + file.e_phoff, headers, file.e_phnum * sizeof *headers))
        return;
    LoadedObject *object = must(calloc(1, sizeof *object));
    snprintf(object->name, sizeof object->name, "%s", basename(path));
    for (const Elf64_Phdr *header = headers; header < headers + file.e_phnum; header++)
        if (header->p_type == PT_LOAD && header->p_offset == 0)
            object->base = start - header->p_vaddr;
    for (const Elf64_Phdr *header = headers; header < headers + file.e_phnum; header++) {
        if (header->p_type == PT_DYNAMIC)
            read_dynamic(image, object->base + header->p_vaddr, object);
        if (header->p_type == PT_LOAD && (header->p_flags & (PF_X | PF_W)) == PF_X)
            object->code_end = object->base + header->p_vaddr + header->p_memsz;
    }
    list_append(&image->objects, object);
}

/* Returns its path, or NULL. */
static const char *parse_mapping(char *line, Mapping *ret) {
    int path_at = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
    sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 "%n", &ret->start, &ret->end, ret->rights,
           &ret->offset, &ret->inode, &path_at);
    return path_at > 0 ? text_trim(line + path_at) : NULL;
}

static void read_mappings(Image *image, FILE *maps) {
    AUTO_FREE char *line = NULL;
    Mapping mapping, head = {0}; /* the start of the latest file */
    const char *path;
    for (size_t size = 0; getline(&line, &size, maps) > 0 && (path = parse_mapping(line, &mapping));) {
        bool is_code = mapping.inode && strcmp(mapping.rights, "r-xp") == 0;
        image->mentions_python = image->mentions_python || (is_code && strcasestr(path, "python"));
        image->has_table = image->has_table || strstr(path, "memfd:" TABLE_FILE_NAME);
        if (mapping.inode && mapping.offset == 0)
            head = mapping;
        if (is_code && head.inode == mapping.inode && image->memory >= 0) {
            add_object(image, head.start, path);
            head.inode = 0;
        }
        mapping.is_main_stack = strcmp(path, "[stack]") == 0;
        if (mapping.is_main_stack ||
            (strcmp(mapping.rights, "rw-p") == 0 && (!*path || text_starts_with(path, "[anon"))))
            list_append(&image->stacks, memcpy(must(malloc(sizeof mapping)), &mapping, sizeof mapping));
    }
}

int image_open(int directory, bool is_whole, Image *ret) {
    /* The memory first: if an exec comes between the two, it cannot be read or written, and no harm is done. */
    *ret = (Image){.memory = is_whole ? openat(directory, "mem", O_RDWR | O_CLOEXEC) : -1};
    int r = is_whole && ret->memory < 0 ? -errno : 0;
    AUTO_FCLOSE FILE *maps = file_stream_at(directory, "maps");
    if (!maps)
        return r ?: -errno;
    read_mappings(ret, maps);
    return r;
}

void image_close(Image *image) {
    file_close(&image->memory);
    List *lists[] = {&image->objects, &image->stacks};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        FOR_EACH_ITEM (void, item, lists[i])
            free(item);
        list_finish(lists[i]);
    }
}

/* 0 if it cannot be read. */
static uint32_t word_at(const Image *image, uint64_t table, uint64_t index) {
    uint32_t word;
    return image_read(image, table + index * sizeof word, &word, sizeof word) ? word : 0;
}

static uint64_t address_if_named(const Image *image, const LoadedObject *object, uint32_t index, const char *name) {
    Elf64_Sym symbol;
    char found[MAX_SYMBOL] = "";
    if (!image_read(image, object->symbols + index * sizeof symbol, &symbol, sizeof symbol) ||
        symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
        return 0;
    (void)!pread(image->memory, found, sizeof found - 1, (off_t)(object->strings + symbol.st_name));
    return strcmp(found, name) == 0 ? object->base + symbol.st_value : 0;
}

static uint64_t find_by_gnu_hash(const Image *image, const LoadedObject *object, const char *name) {
    struct {
        uint32_t buckets, first_symbol, filter_words, shift;
    } head;
    if (!image_read(image, object->gnu_hash, &head, sizeof head) || head.buckets == 0)
        return 0;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    uint64_t buckets = object->gnu_hash + sizeof head + head.filter_words * sizeof(uint64_t), address = 0;
    uint32_t index = word_at(image, buckets, hash % head.buckets);
    for (int i = 0; index > 0 && !address && i < MAX_CHAIN; i++) {
        address = address_if_named(image, object, index, name);
        index = word_at(image, buckets, (uint64_t)head.buckets + index - head.first_symbol) & 1 ? 0 : index + 1;
    }
    return address;
}

static uint64_t find_by_classic_hash(const Image *image, const LoadedObject *object, const char *name) {
    uint32_t buckets = word_at(image, object->hash, 0), hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = buckets ? word_at(image, object->hash, 2 + hash % buckets) : 0;
    uint64_t address = 0;
    for (int i = 0; index > 0 && !address && i < MAX_CHAIN; i++) {
        address = address_if_named(image, object, index, name);
        index = word_at(image, object->hash, 2 + (uint64_t)buckets + index);
    }
    return address;
}

uint64_t image_symbol(const Image *image, const LoadedObject *object, const char *name) {
    return object->gnu_hash ? find_by_gnu_hash(image, object, name)
           : object->hash   ? find_by_classic_hash(image, object, name)
                            : 0;
}

bool image_is_on_stack(const Image *image, uint64_t address, bool is_forked) {
    FOR_EACH_ITEM (Mapping, mapping, &image->stacks)
        if (address >= mapping->start && address < mapping->end) /* the main one grows by itself */
            return mapping->is_main_stack || (is_forked && address - mapping->start > STACK_ROOM);
    return false;
}

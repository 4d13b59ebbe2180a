#include "cli/native/resolve.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config.h"

#define HAVE_DECL_BASENAME 1 /* or libiberty declares one of its own */
#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora */
#endif

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "record/cause.h"

#define MAX_SCOPES 64
#define MAX_NESTING 64

typedef struct ObjectFile {
    char *name; /* "BUILD_ID:PATH" */
    Dwfl *session;
    Dwfl_Module *module; /* NULL if the file is gone, or is another build by now */
} ObjectFile;

static bool has_build_id(Dwfl_Module *module, const char *name) {
    const unsigned char *bytes;
    Text id = {""};
    for (int i = 0, size = dwfl_module_build_id(module, &bytes, &(GElf_Addr){0}); i < size; i++)
        text_append(&id, "%02x", bytes[i]);
    text_append(&id, ":");
    return text_starts_with(name, id.text);
}

static void try_path(ObjectFile *file, const char *path) {
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo};
    struct stat status;
    if (file->module || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    dwfl_end(file->session);
    file->session = must(dwfl_begin(&callbacks));
    file->module = dwfl_report_elf(file->session, path, path, -1, 0, true);
    dwfl_report_end(file->session, NULL, NULL);
    if (file->module && !has_build_id(file->module, file->name))
        file->module = NULL;
}

static const ObjectFile *open_file(Resolver *resolver, const char *name) {
    FOR_EACH_ITEM (ObjectFile, file, &resolver->files)
        if (strcmp(file->name, name) == 0)
            return file;
    ObjectFile *file = must(calloc(1, sizeof *file));
    file->name = must(strdup(name));
    try_path(file, strchr(name, ':') + 1);
    if (*name != ':')
        try_path(file, path_format("/proc/%d/exe", resolver->main_pid).text);
    list_append(&resolver->files, file);
    return file;
}

/* Without parameters, and without the ".constprop.0" of a compiler's copy. */
static Text readable(const char *symbol) {
    AUTO_FREE char *demangled = cplus_demangle(symbol, DMGL_AUTO);
    Text name = {""};
    text_append(&name, "%.*s", (int)strcspn(demangled ?: symbol, demangled ? "" : ".@"), demangled ?: symbol);
    return name;
}

typedef struct Scopes {
    size_t count;
    Dwarf_Die all[MAX_SCOPES]; /* a function, and those inlined into it, the innermost last */
} Scopes;

// NOLINTNEXTLINE(misc-no-recursion)
static void find_scopes(Dwarf_Die *parent, Dwarf_Addr address, int nesting, Scopes *scopes) {
    Dwarf_Die child;
    size_t before = scopes->count;
    for (int r = nesting < MAX_NESTING ? dwarf_child(parent, &child) : 1; r == 0 && scopes->count == before;
         r = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        if (is_function && scopes->count < MAX_SCOPES && dwarf_haspc(&child, address) > 0)
            scopes->all[scopes->count++] = child;
        if (scopes->count > before || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace)
            find_scopes(&child, address, nesting + 1, scopes);
    }
}

/* Not by .debug_aranges, which clang leaves out. */
static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *ret_bias) {
    Dwarf_Die *unit = NULL;
    while ((unit = dwfl_module_nextcu(module, unit, ret_bias)) && dwarf_haspc(unit, address - *ret_bias) <= 0)
        ;
    return unit;
}

static const char *text_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

/* `unit` and `file` may be NULL. */
static void add_frame(json_t *frames, const char *function, const char *library, Dwarf_Die *unit, const char *file,
                      int line) {
    const char *directory = unit && file && *file != '/' ? text_of(unit, DW_AT_comp_dir) : NULL;
    Path path = path_format("%s%s%s", directory ?: "", directory ? "/" : "", file ?: "");
    AUTO_FREE char *real = realpath(path.text, NULL);
    json_array_append_new(frames, json_pack("{s:o, s:o, s:o, s:i}", "function", json_text(function), "library",
                                            json_text(library), "file", json_text(real ?: path.text), "line", line));
}

static Text name_by_symbol(const ObjectFile *object, Dwarf_Addr address) {
    GElf_Off offset;
    GElf_Sym symbol;
    const char *name =
        object->module ? dwfl_module_addrinfo(object->module, address, &offset, &symbol, NULL, NULL, NULL) : NULL;
    if (name && offset < symbol.st_size)
        return readable(name);
    Text text = {""};
    text_append(&text, "%s+%#lx", basename(object->name), (unsigned long)address);
    return text;
}

static void add_frames_at(json_t *frames, const ObjectFile *object, Dwarf_Addr address) {
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = object->module ? find_unit(object->module, address, &bias) : NULL;
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL, *library = basename(object->name);
    int line = 0;
    Dwarf_Files *files = NULL;
    Scopes scopes = {0};
    if (row && dwarf_lineno(row, &line) == 0 && dwarf_getsrcfiles(unit, &files, NULL) == 0)
        find_scopes(unit, address - bias, 0, &scopes);
    for (; scopes.count > 1; scopes.count--) {
        Dwarf_Die *inlined = &scopes.all[scopes.count - 1];
        const char *linked = text_of(inlined, DW_AT_linkage_name);
        add_frame(frames, linked ? readable(linked).text : text_of(inlined, DW_AT_name) ?: "?", library, unit, file,
                  line);
        file = dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL);
        line = (int)number_of(inlined, DW_AT_call_line);
    }
    add_frame(frames, name_by_symbol(object, address).text, library, unit, file, line);
}

static bool matches_any(const char *text, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

/* What only passes a request on: nobody looks for a leak in std::vector. */
static bool is_plumbing(const json_t *frame) {
    static const char *const libraries[] = {"libc.so*",  "libc-2*",     "libstdc++*", "libc++*", "libgcc_s*",
                                            "ld-linux*", "libpthread*", "libstd-*",   NULL};
    static const char *const files[] = {"/usr/include/*", "*/include/c++/*", "/rustc/*",
                                        "/rust/deps/*",   "*/hashbrown-*",   NULL};
    static const char *const functions[] = {"std::*",   "__gnu_cxx::*",  "operator new*",  "alloc::*",
                                            "core::*",  "hashbrown::*",  "<alloc::*",      "<core::*",
                                            "<std::*",  "<hashbrown::*", "<* as alloc::*", "*__rust_*",
                                            "*__rdl_*", "_start",        "*[mc]alloc",     "*[mc]alloc0",
                                            "*mallocz", "*realloc",      "*strdup",        NULL};
    return matches_any(json_get_text(frame, "library"), libraries) ||
           matches_any(json_get_text(frame, "file"), files) || matches_any(json_get_text(frame, "function"), functions);
}

json_t *resolve_stack(Resolver *resolver, const char *stack) {
    json_auto_t *all = json_array();
    AUTO_FREE char *copy = must(strdup(stack));
    for (char *rest = copy, *offsets; (offsets = strsep(&rest, "\n"));) {
        const char *name = strsep(&offsets, "\t");
        const ObjectFile *object = strchr(name, ':') ? open_file(resolver, name) : NULL;
        /* A return address is just past its call. */
        for (const char *offset; object && (offset = strsep(&offsets, " "));)
            add_frames_at(all, object, strtoul(offset, NULL, 16) - 1);
    }
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(all) && json_array_size(kept) < NATIVE_MAX_FRAMES; i++)
        if (!is_plumbing(json_array_get(all, i)))
            json_array_append(kept, json_array_get(all, i));
    if (json_array_size(kept) == 0) /* the outermost says most */
        json_array_append(kept, json_array_get(all, json_array_size(all) - 1));
    return kept;
}

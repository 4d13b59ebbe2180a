#include "base/libraries.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

static int shed(struct dl_phdr_info *object, UNUSED size_t size, UNUSED void *context) {
    /* What the brakes run must not wait for the disk when memory is short. */
    if (object->dlpi_name[0] != '/' || strstr(object->dlpi_name, "/libc."))
        return 0;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr, end = (start + part->p_memsz) / page * page;
        start = (start + page - 1) / page * page;
        if (part->p_type == PT_LOAD && !(part->p_flags & PF_W) && start < end)
            madvise((void *)start, end - start, MADV_DONTNEED); /* NOLINT(performance-no-int-to-ptr) */
    }
    return 0;
}

void libraries_shed_pages(void) {
    dl_iterate_phdr(shed, NULL);
}

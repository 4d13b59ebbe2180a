#include "sample/machine.h"

#include <errno.h>
#include <libproc2/meminfo.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "sample/roots.h"

int machine_read_supply(Supply *ret) {
    static struct meminfo_info *context;
    enum meminfo_item items[] = {MEMINFO_MEM_TOTAL, MEMINFO_MEM_AVAILABLE, MEMINFO_SWAP_FREE, MEMINFO_SWAP_USED};
    if (!context && procps_meminfo_new(&context) < 0)
        return -ENODATA;
    struct meminfo_stack *stack = procps_meminfo_select(context, items, COUNT_OF(items));
    if (!stack)
        return -ENODATA;
    *ret = (Supply){.total = KIB * (double)stack->head[0].result.ul_int,
                    .available = KIB * (double)stack->head[1].result.ul_int,
                    .swap_free = KIB * (double)stack->head[2].result.ul_int,
                    .swap_used = KIB * (double)stack->head[3].result.ul_int};
    return 0;
}

double machine_oom_kills(void) {
    AUTO_CLOSE int fd = proc_open("vmstat");
    char text[8192];
    file_reread(fd, text, sizeof text);
    return file_field_number(text, "oom_kill ", NAN);
}

long machine_last_pid(void) {
    static int fd = -1;
    if (fd < 0)
        fd = proc_open("loadavg");
    char text[128];
    file_reread(fd, text, sizeof text);
    const char *last = strrchr(text, ' ');
    return last ? strtol(last, NULL, 10) : 0;
}

const char *machine_boot_id(void) {
    static char id[64];
    if (!id[0]) {
        AUTO_CLOSE int fd = proc_open("sys/kernel/random/boot_id");
        file_reread(fd, id, sizeof id);
    }
    return text_trim(id);
}

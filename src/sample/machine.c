#include "sample/machine.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "sample/roots.h"

/* Not through procps, whose older library ends the process when it cannot read this file. */
int machine_read_supply(Supply *ret) {
    static int fd = -1;
    if (fd < 0)
        fd = proc_open("meminfo");
    char text[8192];
    if (file_reread(fd, text, sizeof text) <= 0) {
        file_close(&fd);
        return -ENODATA;
    }
    double total = file_field_number(text, "MemTotal:", NAN), available = file_field_number(text, "MemAvailable:", 0);
    /* It is missing before Linux 3.14, and some containers show the host's beside a total of their own. */
    if (available == 0 || available > total)
        available = file_field_number(text, "MemFree:", NAN);
    if (isnan(total) || isnan(available))
        return -ENODATA;
    double swap_free = file_field_number(text, "SwapFree:", 0);
    *ret = (Supply){.total = KIB * total,
                    .available = KIB * available,
                    .swap_free = KIB * swap_free,
                    .swap_used = KIB * fmax(0, file_field_number(text, "SwapTotal:", 0) - swap_free)};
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

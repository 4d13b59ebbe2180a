#include "proc/machine.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "proc/roots.h"

#define COUNTERS_LIFE_S 0.004

/* A line of arcstats is a name, a type and a value. */
static double arc_field(const char *text, const char *key) {
    char *field = (char *)file_field(text, key);
    return field && strtol(field, &field, 10) > 0 ? (double)strtoull(field, NULL, 10) : NAN;
}

/* ZFS gives its cache back under pressure, down to a minimum, but MemAvailable counts all of it as used. */
static double reclaimable_arc(void) {
    AUTO_CLOSE int fd = proc_open("spl/kstat/zfs/arcstats");
    char text[8192];
    if (fd < 0 || file_reread(fd, text, sizeof text) <= 0)
        return 0;
    return fmax(arc_field(text, "size ") - arc_field(text, "c_min "), 0);
}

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
                    .available = fmin(KIB * available + reclaimable_arc(), KIB * total),
                    .swap_free = KIB * swap_free,
                    .swap_used = KIB * fmax(0, file_field_number(text, "SwapTotal:", 0) - swap_free)};
    return 0;
}

MachineCounters machine_counters(double now_s) {
    static int fd = -1;
    static double read_s = -INFINITY;
    static MachineCounters counters;
    if (now_s - read_s < COUNTERS_LIFE_S)
        return counters;
    if (fd < 0)
        fd = proc_open("vmstat");
    char text[8192];
    file_reread(fd, text, sizeof text);
    double page = (double)sysconf(_SC_PAGESIZE);
    read_s = now_s;
    counters = (MachineCounters){.lazily_freed = page * file_field_number(text, "pglazyfree ", NAN),
                                 .shmem = page * file_field_number(text, "nr_shmem ", NAN)};
    return counters;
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

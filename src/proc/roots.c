#include "proc/roots.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#include "base/file.h"

const char *proc_root = "/proc", *cgroup_root = "/sys/fs/cgroup", *sys_root = "/sys", *dev_root = "/dev";

int proc_open(const char *format, ...) {
    char name[64], path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    snprintf(path, sizeof path, "%s/%s", proc_root, name);
    return file_open_at(AT_FDCWD, path);
}

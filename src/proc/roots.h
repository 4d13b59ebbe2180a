/* Where the kernel's files are. Tests point these at fixture trees. */
#pragma once

extern const char *proc_root, *cgroup_root, *sys_root, *dev_root;

/* Opens a path under the /proc root, as a descriptor or a negative errno. */
int proc_open(const char *format, ...) __attribute__((format(printf, 1, 2)));

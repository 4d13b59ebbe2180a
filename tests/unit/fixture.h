/* Made-up /proc, /sys and cgroup trees, all under one root. */
#pragma once

int make_root(void **state);
int remove_root(void **state);
void put(const char *name, const char *text);

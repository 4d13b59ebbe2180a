#include "fixture.h"

#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "proc/roots.h"

static char root[64];

int make_root(UNUSED void **state) {
    snprintf(root, sizeof root, "/tmp/leakbrake-unit-XXXXXX");
    proc_root = cgroup_root = sys_root = dev_root = mkdtemp(root);
    return proc_root ? 0 : -1;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind, UNUSED struct FTW *walk) {
    return remove(path);
}

int remove_root(UNUSED void **state) {
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void put(const char *name, const char *text) {
    Path path = path_format("%s/%s", root, name);
    for (char *slash = path.text + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path.text, 0700);
        *slash = '/';
    }
    AUTO_FCLOSE FILE *file = must(fopen(path.text, "w"));
    fputs(text, file);
}

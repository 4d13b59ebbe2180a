#include "cli/native/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"

#define OTHER_RIGHTS "runs with other rights than yours (setuid), so nothing is preloaded into it"

static const char *check_linking(int fd, Elf *elf) {
    size_t count;
    if (elf_kind(elf) != ELF_K_ELF || elf_getphdrnum(elf, &count) < 0)
        return NULL;
    if (gelf_getclass(elf) != ELFCLASS64)
        return "is a 32-bit program";
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;
        char loader[256] = "";
        if (gelf_getphdr(elf, (int)i, &header) && header.p_type == PT_INTERP) {
            (void)!pread(fd, loader, sizeof loader - 1, (off_t)header.p_offset);
            return strstr(loader, "ld-musl") ? "uses musl, and the recorder needs glibc" : NULL;
        }
    }
    return "is linked statically, so nothing can be preloaded into it";
}

static const char *check_file(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
        ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
        (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0))
        return OTHER_RIGHTS;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const char *reason = elf ? check_linking(fd, elf) : NULL;
    elf_end(elf);
    return reason;
}

static Text describe(const char *name, const char *reason) {
    Text text = {""};
    if (reason)
        text_append(&text, "%.60s %s", basename(name), reason);
    return text;
}

Text program_check_command(const char *command) {
    AUTO_FREE char *directories = must(strdup(getenv("PATH") ?: "/bin:/usr/bin"));
    for (char *rest = directories, *directory; !strchr(command, '/') && (directory = strsep(&rest, ":"));) {
        Path path = path_format("%s/%s", *directory ? directory : ".", command);
        if (access(path.text, X_OK) == 0)
            return describe(command, check_file(path.text));
    }
    return describe(command, strchr(command, '/') ? check_file(command) : NULL);
}

Text program_check_process(pid_t pid, const char *name) {
    Path path = path_format("/proc/%d/exe", pid);
    bool is_hidden = access(path.text, F_OK) < 0 && errno == EACCES;
    return describe(name, is_hidden ? OTHER_RIGHTS : check_file(path.text));
}

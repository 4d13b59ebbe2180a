#include "cli/attach/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/run/probe.h"

#define SCRIPT_MODULE "remote_script"
#define BACKLOG 256

typedef struct View {
    uid_t uid;
    gid_t gid;
    ino_t mounts, root;
} View;

struct Staging {
    View view;
    int parent, directory, listener;
    char path[ATTACH_MAX_PATH - 24]; /* with room for a file's name */
};

static View view_of(const Process *process) {
    struct stat own = {0}, mounts = {0}, root = {0};
    fstat(process->directory, &own);
    fstatat(process->directory, "ns/mnt", &mounts, 0);
    fstatat(process->directory, "root", &root, 0);
    return (View){own.st_uid, own.st_gid, mounts.st_ino, root.st_ino};
}

bool staging_serves(const Staging *staging, const Process *process) {
    View view = view_of(process);
    return view.uid == staging->view.uid && view.mounts == staging->view.mounts && view.root == staging->view.root;
}

static void regain_rights(UNUSED bool *guard) {
    setfsuid(geteuid());
    setfsgid(getegid());
}

/* Until the end of the block. */
#define AS_OWNER(staging)                                                                                              \
    UNUSED CLEANUP(regain_rights) bool as_owner = (setfsgid((staging)->view.gid), setfsuid((staging)->view.uid), true)

/* A link would be followed in our own view. */
static int open_below(int root, const char *path) {
    AUTO_FREE char *copy = must(strdup(path));
    int directory = openat(root, ".", O_PATH | O_CLOEXEC);
    for (char *rest = copy, *name; directory >= 0 && (name = strsep(&rest, "/"));) {
        AUTO_CLOSE int above = directory;
        directory = openat(above, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return directory;
}

static bool make_directory(Staging *staging, int root, const char *place) {
    AS_OWNER(staging);
    uint64_t random;
    struct statvfs mount;
    AUTO_CLOSE int parent = open_below(root, place);
    if (parent < 0 || fstatvfs(parent, &mount) < 0 || (mount.f_flag & ST_NOEXEC) ||
        getrandom(&random, sizeof random, 0) < 0)
        return false;
    snprintf(staging->path, sizeof staging->path, "/%s/leakbrake-attach-%016llx", place, (unsigned long long)random);
    if (mkdirat(parent, basename(staging->path), 0700) < 0)
        return false;
    staging->directory = openat(parent, basename(staging->path), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    staging->parent = fcntl(parent, F_DUPFD_CLOEXEC, 0);
    flock(staging->directory, LOCK_SH | LOCK_NB); /* it keeps systemd-tmpfiles away */
    return staging->directory >= 0;
}

static FILE *create_file(const Staging *staging, const char *name) {
    AS_OWNER(staging);
    int fd = openat(staging->directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

static bool append_file(FILE *out, const char *path) {
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    char chunk[BUFSIZ];
    for (size_t length; in && out && (length = fread(chunk, 1, sizeof chunk, in)) > 0;)
        fwrite(chunk, 1, length, out);
    return in && out && !ferror(in) && fflush(out) == 0;
}

static Path module_path(const char *name) {
    return path_format("%s/leakbrake_probe/%s.py", probe_directory().text, name);
}

static bool append_module(FILE *out, const char *name) {
    fprintf(out, "%s%c", name, '\0');
    return append_file(out, module_path(name).text) && fputc('\0', out) != EOF && fflush(out) == 0;
}

static bool write_bundle(const Staging *staging) {
    AUTO_FCLOSE FILE *out = create_file(staging, ATTACH_BUNDLE);
    AUTO_CLOSEDIR DIR *modules = opendir(path_format("%s/leakbrake_probe", probe_directory().text).text);
    bool is_good = out && modules && append_module(out, ATTACH_FIRST_MODULE);
    for (struct dirent *entry; is_good && (entry = readdir(modules));) {
        char *suffix = strrchr(entry->d_name, '.');
        if (!suffix || strcmp(suffix, ".py") != 0)
            continue;
        *suffix = '\0';
        is_good = append_module(out, entry->d_name);
    }
    return is_good;
}

static bool open_listener(Staging *staging) {
    AS_OWNER(staging);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" ATTACH_SOCKET, staging->directory);
    staging->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return bind(staging->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
           listen(staging->listener, BACKLOG) == 0;
}

static bool fill(Staging *staging) {
    AUTO_FCLOSE FILE *library = create_file(staging, ATTACH_LIBRARY);
    return append_file(library, probe_library(PROBE_RECORDER).text) && write_bundle(staging) && open_listener(staging);
}

int staging_create(const Process *process, Staging **ret, Error *error) {
    if (!probe_directory().text[0] || !probe_library(PROBE_RECORDER).text[0])
        return error_set(error, -ENOENT, "cannot be entered, since the probe or recorder.so is not installed");
    View view = view_of(process);
    Path of_user = path_format("run/user/%u", view.uid);
    const char *places[] = {"tmp", "var/tmp", "dev/shm", of_user.text};
    AUTO_CLOSE int root = openat(process->directory, "root", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        Staging *staging = must(malloc(sizeof *staging));
        *staging = (Staging){view, -1, -1, -1, ""};
        if (make_directory(staging, root, places[i]) && fill(staging)) {
            *ret = staging;
            return 0;
        }
        staging_destroy(staging);
    }
    return error_set(error, -EROFS,
                     "has no place to load the recorder from: its /tmp, /var/tmp, /dev/shm and /%s are missing, full, "
                     "read-only or noexec",
                     of_user.text);
}

void staging_withdraw(Staging *staging) {
    AS_OWNER(staging);
    unlinkat(staging->directory, ATTACH_SOCKET, 0);
    file_close(&staging->listener);
}

void staging_destroy(Staging *staging) {
    staging_withdraw(staging);
    AS_OWNER(staging);
    AUTO_CLOSEDIR DIR *files = file_list_at(staging->directory, ".");
    for (struct dirent *entry; files && (entry = readdir(files));)
        unlinkat(staging->directory, entry->d_name, 0);
    unlinkat(staging->parent, basename(staging->path), AT_REMOVEDIR);
    file_close(&staging->directory);
    file_close(&staging->parent);
    free(staging);
}

int staging_listener(const Staging *staging) {
    return staging->listener;
}

const char *staging_directory(const Staging *staging) {
    return staging->path;
}

Path staging_error_path(const Staging *staging, pid_t pid) {
    return path_format("%s/error-%d", staging->path, pid);
}

Path staging_script_path(const Staging *staging, pid_t pid) {
    return path_format("%s/enter-%d.py", staging->path, pid);
}

bool staging_write_script(const Staging *staging, pid_t pid) {
    AUTO_FCLOSE FILE *out = create_file(staging, basename(staging_script_path(staging, pid).text));
    if (!out)
        return errno == EEXIST;
    return append_file(out, module_path(SCRIPT_MODULE).text) &&
           fprintf(out, "enter('%s/" ATTACH_LIBRARY "', b'%s', b'%s')\n", staging->path, staging->path,
                   staging_error_path(staging, pid).text) > 0 &&
           fflush(out) == 0;
}

bool staging_take_error(const Staging *staging, pid_t pid, Error *ret) {
    AS_OWNER(staging);
    Path path = staging_error_path(staging, pid);
    *ret = (Error){""};
    return readlinkat(staging->directory, basename(path.text), ret->text, sizeof ret->text - 1) > 0 &&
           unlinkat(staging->directory, basename(path.text), 0) == 0;
}

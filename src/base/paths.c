#include "base/paths.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU
#define MAX_RUNTIME_DIRECTORY 48 /* a socket's path has 108 bytes */

Path path_format(const char *format, ...) {
    Path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

Path path_of_programs(void) {
    Path self = {""};
    char *slash = readlink("/proc/self/exe", self.text, sizeof self.text - 1) > 0 ? strrchr(self.text, '/') : NULL;
    if (slash)
        *slash = '\0';
    return self;
}

/* /run/user/UID is removed at logout and unknown to cron, so it is passed over. Any other choice is deliberate. */
static const char *runtime_base(void) {
    const char *chosen = getenv("XDG_RUNTIME_DIR");
    bool usable = chosen && chosen[0] == '/' && !text_starts_with(chosen, "/run/user/") && access(chosen, W_OK) == 0;
    return usable && strlen(chosen) <= MAX_RUNTIME_DIRECTORY ? chosen
           : access("/tmp", W_OK) == 0                       ? "/tmp"
                                                             : "/dev/shm"; /* a read-only container */
}

unsigned long path_pid_namespace(void) {
    struct stat own, thread;
    if (stat("/proc/self/ns/pid", &own) < 0 || own.st_ino == FIRST_PID_NAMESPACE)
        return 0;
    /* gVisor makes up a number for each path, and no two processes would agree on it. */
    return stat("/proc/thread-self/ns/pid", &thread) == 0 && thread.st_ino != own.st_ino ? 1 : own.st_ino;
}

int path_private_directory(bool create, Path *ret, Error *error) {
    Text name = {""};
    struct stat status;
    text_append(&name, "leakbrake-%u", geteuid());
    /* A daemon dies with its container or allocation, so it must not serve anything outside them. */
    if (path_pid_namespace())
        text_append(&name, "-%lx", path_pid_namespace() & 0xffffff);
    const char *allocation = getenv("SLURM_JOB_ID");
    if (allocation)
        text_append(&name, "-s%u", (unsigned)strtoul(allocation, NULL, 10));
    Path path = path_format("%s/%s", runtime_base(), name.text);

    if ((create && mkdir(path.text, 0700) < 0 && errno != EEXIST) || lstat(path.text, &status) < 0)
        return error_set(error, -errno, "%.200s: %s", path.text, strerror(errno));
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077))
        return error_set(error, -EPERM,
                         "%.200s is not a directory that only you can use; remove it, or set XDG_RUNTIME_DIR to one",
                         path.text);
    *ret = path;
    return 0;
}

Path path_of_home_history(void) {
    const char *state = getenv("XDG_STATE_HOME") ?: "", *home = getenv("HOME") ?: "";
    return *state == '/'  ? path_format("%s/leakbrake/jobs", state)
           : *home == '/' ? path_format("%s/.local/state/leakbrake/jobs", home)
                          : (Path){""};
}

int path_to_address(const char *path, struct sockaddr_un *ret, Error *error) {
    if (strlen(path) >= sizeof ret->sun_path)
        return error_set(error, -ENAMETOOLONG, "%.200s is too long for a socket, which takes %zu bytes", path,
                         sizeof ret->sun_path - 1);
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(ret->sun_path, path, strlen(path));
    return 0;
}

pid_t path_listener(const char *path) {
    struct sockaddr_un address;
    struct ucred peer;
    Error ignored;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || path_to_address(path, &address, &ignored) < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return errno == EAGAIN ? 1 : -1; /* one that is too busy to say */
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 ? peer.pid : 1;
}

bool path_is_listening(const char *path) {
    return path_listener(path) >= 0;
}

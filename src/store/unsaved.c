#include "store/unsaved.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"

static Path prefix;

void unsaved_init(const char *directory, const char *socket) {
    prefix = directory ? path_format("%s/unsaved-", directory) : path_format("%s.unsaved-", socket);
}

/* The socket's directory may be one in which others can make files. */
static int open_own(const char *id, int flags) {
    int fd = open(path_format("%s%s", prefix.text, id).text, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() && status.st_nlink == 1)
        return fd;
    close(fd);
    return -EPERM;
}

int unsaved_write(const char *id, const char *document) {
    if (!prefix.text[0])
        return 0;
    AUTO_CLOSE int fd = open_own(id, O_WRONLY | O_CREAT);
    if (fd < 0 || ftruncate(fd, 0) < 0)
        return fd < 0 ? fd : -errno;
    UNUSED ssize_t written = write(fd, document, strlen(document));
    return 0;
}

bool unsaved_read(const char *id, json_t **ret) {
    AUTO_CLOSE int fd = prefix.text[0] ? open_own(id, O_RDONLY) : -1;
    AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(dup(fd), "r");
    *ret = file ? json_loadf(file, 0, NULL) : NULL;
    return fd >= 0;
}

void unsaved_remove(const char *id) {
    if (prefix.text[0])
        unlink(path_format("%s%s", prefix.text, id).text);
}

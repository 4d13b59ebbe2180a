#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

void file_close(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void file_close_stream(FILE **stream) {
    if (*stream)
        fclose(*stream);
}

void file_close_directory(DIR **directory) {
    if (*directory)
        closedir(*directory);
}

int file_open_at(int directory, const char *name) {
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

DIR *file_list_at(int directory, const char *name) {
    int fd = file_open_at(directory, name);
    DIR *list = fd < 0 ? NULL : fdopendir(fd);
    if (!list)
        file_close(&fd);
    return list;
}

FILE *file_stream_at(int directory, const char *name) {
    int fd = file_open_at(directory, name);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    if (!stream)
        file_close(&fd);
    return stream;
}

bool file_exists_at(int directory, const char *name) {
    struct stat status;
    return fstatat(directory, name, &status, 0) == 0;
}

ssize_t file_reread(int fd, char *buffer, size_t size) {
    buffer[0] = '\0';
    ssize_t length = pread(fd, buffer, size - 1, 0);
    if (length < 0)
        return -errno;
    buffer[length] = '\0';
    return length;
}

ssize_t file_read_at(int directory, const char *name, char *buffer, size_t size) {
    buffer[0] = '\0';
    AUTO_CLOSE int fd = file_open_at(directory, name);
    return fd < 0 ? fd : file_reread(fd, buffer, size);
}

int file_write_at(int directory, const char *name, const char *text) {
    AUTO_CLOSE int fd = openat(directory, name, O_WRONLY | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

double file_number_at(int directory, const char *name) {
    char text[64];
    if (file_read_at(directory, name, text, sizeof text) <= 0)
        return NAN;
    return text_starts_with(text, "max") ? INFINITY : strtod(text, NULL);
}

const char *file_field(const char *text, const char *key) {
    for (const char *found = strstr(text, key); found; found = strstr(found + 1, key))
        if (found == text || found[-1] == '\n')
            return found + strlen(key);
    return NULL;
}

double file_field_number(const char *text, const char *key, double fallback) {
    const char *field = file_field(text, key);
    return field ? (double)strtoull(field, NULL, 10) : fallback;
}

void file_close_from(int first, int keep) {
    AUTO_CLOSEDIR DIR *list = opendir("/proc/self/fd");
    for (struct dirent *entry; list && (entry = readdir(list));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd >= first && fd != keep && fd != dirfd(list))
            close(fd);
    }
}

void file_silence(int fd) {
    int null = open("/dev/null", O_RDWR);
    if (null >= 0 && null != fd) {
        dup2(null, fd);
        close(null);
    }
}

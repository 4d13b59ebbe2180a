#include "gpu/xe.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "proc/roots.h"

/* The kernel's interface, as in xe_drm.h. Distributions before Linux 6.8 do not have that header. */
typedef struct XeQuery {
    uint64_t extensions;
    uint32_t subject, size;
    uint64_t data, reserved[2];
} XeQuery;

typedef struct XeRegion {
    uint16_t kind, instance;
    uint32_t page_size;
    uint64_t total_size, unused[9];
} XeRegion;

#define XE_DEVICE_QUERY _IOWR('d', 0x40, XeQuery)
#define XE_SUBJECT_REGIONS 1
#define XE_KIND_VRAM 1

#define MAX_REGIONS 16
#define MAX_CARDS 32

static int open_render_node(int device) {
    AUTO_CLOSEDIR DIR *nodes = file_list_at(device, "drm");
    for (struct dirent *node; nodes && (node = readdir(nodes));)
        if (text_starts_with(node->d_name, "renderD"))
            return file_open_at(AT_FDCWD, path_format("%s/dri/%s", dev_root, node->d_name).text);
    return -1;
}

/* 0 for an integrated GPU. */
static double ask(int device) {
    struct {
        uint32_t count, padding;
        XeRegion all[MAX_REGIONS];
    } regions = {0};
    XeQuery query = {.subject = XE_SUBJECT_REGIONS};
    AUTO_CLOSE int fd = open_render_node(device);
    /* The first call gives the size, and the second must ask for exactly that. */
    if (fd < 0 || ioctl(fd, XE_DEVICE_QUERY, &query) < 0 || query.size > sizeof regions)
        return NAN;
    query.data = (uintptr_t)&regions;
    if (ioctl(fd, XE_DEVICE_QUERY, &query) < 0)
        return NAN;
    double bytes = 0;
    for (uint32_t i = 0; i < regions.count && i < MAX_REGIONS; i++)
        bytes += regions.all[i].kind == XE_KIND_VRAM ? (double)regions.all[i].total_size : 0;
    return bytes;
}

/* Opening a GPU wakes it, so each is asked once. */
double xe_capacity(int device, const char *address) {
    static struct {
        char address[32];
        double bytes;
    } cards[MAX_CARDS];
    static size_t count;
    size_t place = 0;
    while (place < count && strcmp(cards[place].address, address) != 0)
        place++;
    double bytes = place < count ? cards[place].bytes : ask(device);
    if (place == count && count < MAX_CARDS && !isnan(bytes)) {
        snprintf(cards[count].address, sizeof cards[count].address, "%s", address);
        cards[count++].bytes = bytes;
    }
    return bytes > 0 ? bytes : NAN;
}

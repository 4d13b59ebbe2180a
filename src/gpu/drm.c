#include "gpu/drm.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/units.h"
#include "gpu/xe.h"
#include "proc/process.h"
#include "proc/roots.h"

#define MAX_FDS 64
#define MAX_REGIONS 16
#define MAX_TILES 4
#define MAX_CARVE_OUT (48 * GIB)
/* A process opens its GPUs as it starts, so its descriptors are gone through ever more rarely. */
#define MIN_RESCAN_S 1.0
#define MAX_RESCAN_S 30.0

typedef struct DrmUser {
    pid_t pid;
    double first_s, rescan_s;
    int fd_count; /* or a negative errno */
    int fds[MAX_FDS];
} DrmUser;

typedef struct Region {
    const char *name;
    size_t rank;
    double bytes;
} Region;

/* Each says much the same as the next, so only the best one that a region has is taken. */
static void take_region(Region *regions, size_t *count, const char *key, const char *value) {
    static const char *const prefixes[] = {"drm-resident-", "drm-memory-", "drm-total-"};
    size_t rank = 0;
    while (rank < COUNT_OF(prefixes) && !text_starts_with(key, prefixes[rank]))
        rank++;
    if (rank == COUNT_OF(prefixes) || text_starts_with(key, "drm-total-cycles-") || *value < '0' || *value > '9')
        return;
    char *unit;
    Region region = {key + strlen(prefixes[rank]), rank, (double)strtoull(value, &unit, 10)};
    unit += strspn(unit, " \t");
    region.bytes *= *unit ? size_unit_bytes(unit) : 1;
    size_t place = 0;
    while (place < *count && strcmp(regions[place].name, region.name) != 0)
        place++;
    if (place < *count ? rank < regions[place].rank : place < MAX_REGIONS) {
        regions[place] = region;
        *count += place == *count;
    }
}

bool drm_parse_fdinfo(char *text, DrmClient *ret) {
    DrmClient client = {.device_bytes = NAN, .system_bytes = NAN};
    Region regions[MAX_REGIONS];
    size_t count = 0;
    bool has_id = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *key = strsep(&line, ":"), *value = line ? text_trim(line) : "";
        if (strcmp(key, "drm-pdev") == 0)
            snprintf(client.address, sizeof client.address, "%s", value);
        if (strcmp(key, "drm-client-id") == 0) {
            client.id = strtoull(value, NULL, 10);
            has_id = true;
        }
        take_region(regions, &count, key, value);
    }
    for (const Region *region = regions; region < regions + count; region++) {
        bool on_device = text_starts_with(region->name, "vram") || text_starts_with(region->name, "local");
        bool in_system = text_starts_with(region->name, "gtt") || text_starts_with(region->name, "system");
        double *sum = on_device ? &client.device_bytes : in_system ? &client.system_bytes : NULL;
        if (sum)
            *sum = fmax(*sum, 0) + region->bytes;
    }
    if (has_id)
        *ret = client;
    return has_id;
}

/* An APU has a small carve-out, and keeps most of its memory in the GTT. A server's GTT is larger than its card's
 * memory too, and the card may not name the maker of that. */
static bool read_amd(Gpu *gpu, int device) {
    static const char *const only_on_cards[] = {"mem_info_vram_vendor", "mem_busy_percent", "product_name"};
    double vram = file_number_at(device, "mem_info_vram_total"), gtt = file_number_at(device, "mem_info_gtt_total");
    bool integrated = gtt > vram && vram <= MAX_CARVE_OUT;
    for (size_t i = 0; i < COUNT_OF(only_on_cards); i++) {
        char text[8];
        integrated = integrated && file_read_at(device, only_on_cards[i], text, sizeof text) <= 1;
    }
    gpu->is_unified = integrated;
    double used = file_number_at(device, "mem_info_vram_used");
    gpu->total = vram + (integrated ? gtt : 0);
    gpu->free = gpu->total - used - (integrated ? file_number_at(device, "mem_info_gtt_used") : 0);
    gpu->utilisation = file_number_at(device, "gpu_busy_percent") / 100;
    return integrated;
}

/* These files are only in Intel's own builds of the drivers. */
static void read_intel(Gpu *gpu, int card, int device) {
    gpu->total = file_number_at(card, "lmem_total_bytes");
    gpu->free = file_number_at(card, "lmem_avail_bytes");
    for (int tile = 0; tile < MAX_TILES; tile++) {
        double bytes = file_number_at(device, path_format("tile%d/physical_vram_size_bytes", tile).text);
        if (bytes > 0)
            gpu->total = (tile > 0 ? gpu->total : 0) + bytes;
    }
}

static void copy_field(char *target, size_t size, const char *text, const char *key) {
    const char *field = file_field(text, key) ?: "";
    snprintf(target, size, "%.*s", (int)strcspn(field, "\n"), field);
}

/* Returns whether it is an APU. */
static bool read_card(Survey *survey, int cards, const char *name) {
    static const char *const drivers[] = {"amdgpu", "i915", "xe"};
    AUTO_CLOSE int card = file_open_at(cards, name), device = file_open_at(card, "device");
    char text[1024], driver[16], product[32];
    file_read_at(device, "uevent", text, sizeof text);
    copy_field(driver, sizeof driver, text, "DRIVER=");
    int known = text_find(driver, drivers, COUNT_OF(drivers));
    Gpu *gpu = known < 0 ? NULL : survey_add_gpu(survey, driver);
    if (!gpu)
        return false;
    snprintf(gpu->device.text, sizeof gpu->device.text, "%s", name);
    copy_field(gpu->address, sizeof gpu->address, text, "PCI_SLOT_NAME=");
    copy_field(product, sizeof product, text, "PCI_ID=");
    file_read_at(device, "product_name", text, sizeof text);
    if (*text_trim(text))
        snprintf(gpu->model, sizeof gpu->model, "%s", text_trim(text));
    else
        snprintf(gpu->model, sizeof gpu->model, "%s %s", known == 0 ? "AMD" : "Intel", product);
    bool is_apu = known == 0 && read_amd(gpu, device);
    if (known > 0)
        read_intel(gpu, card, device);
    if (strcmp(driver, "xe") == 0 && isnan(gpu->total))
        gpu->total = xe_capacity(device, gpu->address);
    if (isnan(gpu->free))
        snprintf(gpu->trouble, sizeof gpu->trouble, "%s does not publish its %s in sysfs", driver,
                 isnan(gpu->total) ? "capacity" : "free memory");
    return is_apu;
}

static int is_card(const struct dirent *entry) {
    return text_starts_with(entry->d_name, "card") && !strchr(entry->d_name, '-'); /* "card0-DP-1" is a connector */
}

static void read_user(Survey *survey, size_t first_gpu, const bool *is_apu, DrmUser *user, double now_s) {
    AUTO_CLOSE int directory = user->fd_count > 0 || now_s >= user->rescan_s ? proc_open("%d", user->pid) : -1;
    if (directory >= 0 && now_s >= user->rescan_s) {
        user->fd_count = process_find_descriptors(directory, "/dev/dri/", user->fds, MAX_FDS);
        user->rescan_s = now_s + clamp((now_s - user->first_s) / 8, MIN_RESCAN_S, MAX_RESCAN_S);
    }
    for (int i = 0; directory >= 0 && i < user->fd_count; i++) {
        char text[8192];
        DrmClient client;
        ssize_t length = file_read_at(directory, path_format("fdinfo/%d", user->fds[i]).text, text, sizeof text);
        bool is_client = length > 0 && drm_parse_fdinfo(text, &client);
        if (!is_client) /* it may have been closed, and opened again under another number */
            user->rescan_s = fmin(user->rescan_s, now_s + MIN_RESCAN_S);
        for (size_t place = first_gpu; is_client && place < survey->gpu_count; place++) {
            Gpu *gpu = &survey->gpus[place];
            if (strcmp(gpu->address, client.address) != 0)
                continue;
            double bytes = isnan(client.device_bytes)
                               ? client.system_bytes
                               : client.device_bytes + (is_apu[place] ? fmax(client.system_bytes, 0) : 0);
            if (isnan(bytes))
                snprintf(gpu->unavailable_reason, sizeof gpu->unavailable_reason,
                         "this kernel's %s reports no memory in fdinfo", gpu->driver);
            survey_add_use(survey, gpu, (GpuUse){.pid = user->pid, .client = client.id, .bytes = bytes});
        }
    }
}

static void follow_users(DrmCache *cache, const pid_t *pids, size_t count, double now_s) {
    DrmUser *users = must(calloc(count + 1, sizeof *users));
    for (size_t i = 0, old = 0; i < count; i++) {
        while (old < cache->count && cache->users[old].pid < pids[i])
            old++;
        bool is_known = old < cache->count && cache->users[old].pid == pids[i];
        users[i] = is_known ? cache->users[old] : (DrmUser){.pid = pids[i], .first_s = now_s, .rescan_s = now_s};
    }
    free(cache->users);
    *cache = (DrmCache){users, count};
}

void drm_survey(Survey *survey, DrmCache *cache, const pid_t *pids, size_t count, double now_s) {
    AUTO_CLOSE int cards = file_open_at(AT_FDCWD, path_format("%s/class/drm", sys_root).text);
    AUTO_FREE struct dirent **entries = NULL;
    bool is_apu[SURVEY_MAX_GPUS + 1] = {false};
    size_t first_gpu = survey->gpu_count;
    int entry_count = cards < 0 ? 0 : scandirat(cards, ".", &entries, is_card, versionsort);
    for (int i = 0; i < entry_count; i++) {
        size_t place = survey->gpu_count;
        is_apu[place] = read_card(survey, cards, entries[i]->d_name);
        free(entries[i]);
    }
    follow_users(cache, pids, survey->gpu_count > first_gpu ? count : 0, now_s);
    for (size_t i = 0; i < cache->count; i++)
        read_user(survey, first_gpu, is_apu, &cache->users[i], now_s);
}

void drm_cache_finish(DrmCache *cache) {
    free(cache->users);
    *cache = (DrmCache){0};
}

/* A stand-in for libnvidia-ml.so.1, compiled against NVIDIA's own header. At each call it reads the directory that
 * NVML_DOUBLE names:
 *
 *   script      driver VERSION | gpu NAME MIB | fail FUNCTION NAME CODE | hang FUNCTION | crash FUNCTION |
 *               crowd NAME COUNT (strangers, and more at each call that is too small) | linger (the dead stay listed)
 *   PID.uses    NAME compute|graphics|mps MIB, with -1 for "not available"
 *
 * A NAME is "0", or "0/1" for a MIG instance, or "*" in `fail`. ENTRY_VERSION picks which process lists it has.
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <glob.h>
#include <nvml.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/nvml_abi.h"

#define SAME_FIELD(ours, our_field, theirs, their_field)                                                               \
    _Static_assert(sizeof(ours) == sizeof(theirs) && offsetof(ours, our_field) == offsetof(theirs, their_field), #ours)
SAME_FIELD(NvmlMemory, total, nvmlMemory_t, total);
SAME_FIELD(NvmlMemory, free, nvmlMemory_t, free);
SAME_FIELD(NvmlUtilisation, gpu, nvmlUtilization_t, gpu);
SAME_FIELD(NvmlProcess, bytes, nvmlProcessInfo_v2_t, usedGpuMemory);
SAME_FIELD(NvmlProcess, gpu_instance, nvmlProcessInfo_t, gpuInstanceId);
SAME_FIELD(NvmlProcess, compute_instance, nvmlProcessInfo_t, computeInstanceId);
_Static_assert(offsetof(NvmlProcess, gpu_instance) == sizeof(nvmlProcessInfo_v1_t), "version 1");
_Static_assert(NVML_NO_VALUE == (unsigned long long)NVML_VALUE_NOT_AVAILABLE, "no value");
#define SAME_CODE(ours, theirs) _Static_assert((int)NVML_CODE_##ours == (int)NVML_ERROR_##theirs, #ours)
SAME_CODE(UNSUPPORTED, NOT_SUPPORTED);
SAME_CODE(NO_PERMISSION, NO_PERMISSION);
SAME_CODE(NOT_FOUND, NOT_FOUND);
SAME_CODE(TOO_SMALL, INSUFFICIENT_SIZE);
SAME_CODE(NO_DRIVER, DRIVER_NOT_LOADED);
SAME_CODE(NO_FUNCTION, FUNCTION_NOT_FOUND);
SAME_CODE(GPU_LOST, GPU_IS_LOST);
SAME_CODE(NEEDS_RESET, RESET_REQUIRED);
SAME_CODE(BLOCKED, OPERATING_SYSTEM);
SAME_CODE(MISMATCH, LIB_RM_VERSION_MISMATCH);

#define MAX_ENTRIES 2048
#define FIRST_STRANGER 5000000 /* above any PID */

struct nvmlDevice_st {
    char name[16];
    long long total_mib;
    int crowd;
};

static struct nvmlDevice_st devices[32];
static size_t device_count;
static char driver[32] = "550.54.15";
static bool lingers;
static int newcomers;

static struct nvmlDevice_st *find(const char *name) {
    for (size_t i = 0; i < device_count; i++)
        if (strcmp(devices[i].name, name) == 0)
            return &devices[i];
    return NULL;
}

static nvmlReturn_t follow_script(const char *function, nvmlDevice_t device) {
    char path[4096], line[256];
    snprintf(path, sizeof path, "%s/script", getenv("NVML_DOUBLE"));
    FILE *script = fopen(path, "r");
    nvmlReturn_t code = NVML_SUCCESS;
    device_count = 0;
    lingers = false;
    while (script && fgets(line, sizeof line, script)) {
        char verb[16] = "", first[32] = "", second[16] = "", third[16] = "";
        sscanf(line, "%15s %31s %15s %15s", verb, first, second, third);
        bool is_this = strcmp(first, function) == 0;
        lingers = lingers || !strcmp(verb, "linger");
        if (!strcmp(verb, "driver"))
            snprintf(driver, sizeof driver, "%s", first);
        if (!strcmp(verb, "gpu")) {
            devices[device_count] = (struct nvmlDevice_st){.total_mib = strtoll(second, NULL, 10)};
            snprintf(devices[device_count++].name, sizeof devices->name, "%.15s", first);
        }
        if (!strcmp(verb, "crowd"))
            find(first)->crowd = (int)strtol(second, NULL, 10);
        if (!strcmp(verb, "fail") && is_this && (*second == '*' || (device && !strcmp(second, device->name))))
            code = (nvmlReturn_t)strtol(third, NULL, 10);
        if (!strcmp(verb, "crash") && is_this)
            raise(SIGKILL);
        while (!strcmp(verb, "hang") && is_this)
            pause();
    }
    if (script)
        fclose(script);
    return code;
}

#define FOLLOW_SCRIPT(function, device)                                                                                \
    nvmlReturn_t code = follow_script(function, device);                                                               \
    if (code != NVML_SUCCESS)                                                                                          \
    return code

static bool is_alive(unsigned pid) {
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/%u/stat", pid);
    FILE *stat = fopen(path, "r");
    bool alive = stat && fgets(text, sizeof text, stat) && !strstr(text, ") Z ");
    if (stat)
        fclose(stat);
    return alive;
}

static unsigned gather(nvmlDevice_t device, const char *kind, nvmlProcessInfo_t *entries) {
    char pattern[4096], name[16], its_kind[16], amount[32];
    glob_t files = {0};
    unsigned count = 0;
    for (; !strcmp(kind, "compute") && device->crowd && count < (unsigned)(device->crowd + newcomers); count++)
        entries[count] = (nvmlProcessInfo_t){.pid = FIRST_STRANGER + count, .usedGpuMemory = 1 << 20};
    snprintf(pattern, sizeof pattern, "%s/*.uses", getenv("NVML_DOUBLE"));
    glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        unsigned pid = (unsigned)strtoul(strrchr(files.gl_pathv[i], '/') + 1, NULL, 10);
        FILE *uses = lingers || is_alive(pid) ? fopen(files.gl_pathv[i], "r") : NULL;
        while (uses && fscanf(uses, "%15s %15s %31s", name, its_kind, amount) == 3)
            if (!strcmp(name, device->name) && !strcmp(its_kind, kind))
                entries[count++] = (nvmlProcessInfo_t){
                    pid, *amount == '-' ? NVML_NO_VALUE : strtoull(amount, NULL, 10) << 20, -1U, -1U};
        if (uses)
            fclose(uses);
    }
    globfree(&files);
    return count;
}

static nvmlReturn_t list(nvmlDevice_t device, const char *kind, unsigned *count, void *infos, size_t stride) {
    static nvmlProcessInfo_t entries[MAX_ENTRIES];
    FOLLOW_SCRIPT(kind, device);
    unsigned room = *count;
    *count = gather(device, kind, entries);
    if (*count > room) {
        newcomers = newcomers ? newcomers : 3 * device->crowd; /* more than the caller can have allowed for */
        return NVML_ERROR_INSUFFICIENT_SIZE;
    }
    memset(infos, 0xa5, *count * stride);
    for (unsigned i = 0; i < *count; i++)
        memcpy((char *)infos + i * stride, &entries[i], stride < sizeof *entries ? stride : sizeof *entries);
    return NVML_SUCCESS;
}

#define LISTER(kind, word, suffix, type, stride)                                                                       \
    nvmlReturn_t nvmlDeviceGet##kind##RunningProcesses##suffix(nvmlDevice_t device, unsigned *count, type *infos) {    \
        return list(device, word, count, infos, stride);                                                               \
    }
#define LISTERS(suffix, type, stride)                                                                                  \
    LISTER(Compute, "compute", suffix, type, stride)                                                                   \
    LISTER(Graphics, "graphics", suffix, type, stride)                                                                 \
    LISTER(MPSCompute, "mps", suffix, type, stride)

LISTERS(, nvmlProcessInfo_v1_t, sizeof(nvmlProcessInfo_v1_t))
#if ENTRY_VERSION == 2
LISTERS(_v2, nvmlProcessInfo_v2_t, sizeof(nvmlProcessInfo_v2_t))
#endif
#if ENTRY_VERSION >= 2
LISTERS(_v3, nvmlProcessInfo_t, strncmp(driver, "535.54", 6) == 0 ? 32 : sizeof(nvmlProcessInfo_t))
#endif

nvmlReturn_t nvmlInit_v2(void) {
    return follow_script("init", NULL);
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    snprintf(version, length, "%s", driver);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    FOLLOW_SCRIPT("count", NULL);
    *count = 0;
    for (size_t i = 0; i < device_count; i++)
        *count += !strchr(devices[i].name, '/');
    return NVML_SUCCESS;
}

static nvmlReturn_t open_device(const char *name, nvmlDevice_t *device) {
    *device = find(name);
    return *device ? follow_script("handle", *device) : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    char name[16];
    snprintf(name, sizeof name, "%u", index);
    return open_device(name, device);
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance) {
    char name[32];
    snprintf(name, sizeof name, "%s/%u", device->name, index);
    return open_device(name, instance);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    *current = *pending = device + 1 < devices + device_count && strchr(device[1].name, '/');
    return *current ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    *count = 7;
    return follow_script("instances", device);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    snprintf(name, length, "Test double %lld MiB", device->total_mib);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    snprintf(uuid, length, "GPU-%08td-aaaa-bbbb", device - devices);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization) {
    *utilization = (nvmlUtilization_t){.gpu = 87, .memory = 40};
    return follow_script("utilisation", device);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    static nvmlProcessInfo_t entries[MAX_ENTRIES];
    FOLLOW_SCRIPT("memory", device);
    *memory = (nvmlMemory_t){.total = (unsigned long long)device->total_mib << 20};
    for (unsigned i = gather(device, "compute", entries); i-- > 0;)
        memory->used += entries[i].usedGpuMemory == NVML_NO_VALUE ? 0 : entries[i].usedGpuMemory;
    memory->free = memory->used < memory->total ? memory->total - memory->used : 0;
    return NVML_SUCCESS;
}

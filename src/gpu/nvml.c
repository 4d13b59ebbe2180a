#include "gpu/nvml.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "gpu/nvml_abi.h"
#include "proc/process.h"
#include "proc/roots.h"

#define LIBRARY "libnvidia-ml.so.1"
#define WIDEST_ENTRY 32
#define FIRST_ROOM 64
#define MAX_TRIES 8
#define MAX_INSTANCES 32

typedef struct Lister {
    NvmlCode (*list)(NvmlDevice *device, unsigned *count, void *entries);
    size_t stride;
} Lister;

static struct {
    void *library;
    bool started;
    char version[80];
    NvmlCode (*init)(void);
    NvmlCode (*driver_version)(char *text, unsigned size);
    NvmlCode (*count)(unsigned *count);
    NvmlCode (*device)(unsigned index, NvmlDevice **device);
    NvmlCode (*model)(NvmlDevice *device, char *text, unsigned size);
    NvmlCode (*uuid)(NvmlDevice *device, char *text, unsigned size);
    NvmlCode (*memory)(NvmlDevice *device, NvmlMemory *memory);
    NvmlCode (*utilisation)(NvmlDevice *device, NvmlUtilisation *utilisation);
    NvmlCode (*mig_mode)(NvmlDevice *device, unsigned *current, unsigned *pending);
    NvmlCode (*max_instances)(NvmlDevice *device, unsigned *count);
    NvmlCode (*instance)(NvmlDevice *device, unsigned index, NvmlDevice **instance);
    Lister listers[3]; /* compute first */
} nvml;

#define CALL(function, ...) (nvml.function ? nvml.function(__VA_ARGS__) : NVML_CODE_NO_FUNCTION)

static void explain(char *text, size_t size, NvmlCode code) {
    static const char *const causes[] = {
        [NVML_CODE_UNSUPPORTED] = "the driver does not report it for this GPU",
        [NVML_CODE_NO_PERMISSION] =
            "the driver denies permission; with MIG, that takes root or the mig/monitor capability",
        [NVML_CODE_TOO_SMALL] = "its list of processes keeps outgrowing the room for it",
        [NVML_CODE_NO_DRIVER] = "the NVIDIA driver is not loaded",
        [NVML_CODE_NO_FUNCTION] = "NVML lacks a function that is needed",
        [NVML_CODE_GPU_LOST] = "the GPU is lost: it has fallen off the bus",
        [NVML_CODE_NEEDS_RESET] = "the GPU needs a reset",
        [NVML_CODE_BLOCKED] = "the GPU is blocked by the system, as by a cgroup's device rules",
        [NVML_CODE_MISMATCH] = "driver/library version mismatch, as after an upgrade with no reboot",
    };
    if (code < COUNT_OF(causes) && causes[code])
        snprintf(text, size, "%s", causes[code]);
    else
        snprintf(text, size, "NVML failed with code %u", code);
}

static void *find(const char *name, const char *suffix) {
    return dlsym(nvml.library, path_format("nvml%s%s", name, suffix).text);
}

/* Version 2 is preferred, since its entries have had one size. Those of version 3 were longer for a few releases. */
static Lister find_lister(const char *kind) {
    char *rest;
    long major = strtol(nvml.version, &rest, 10), minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    bool long_entries = major == 535 && minor >= 43 && minor <= 86;
    Path name = path_format("DeviceGet%sRunningProcesses", kind);
    Lister versions[] = {{find(name.text, "_v2"), sizeof(NvmlProcess)},
                         {find(name.text, "_v3"), long_entries ? WIDEST_ENTRY : sizeof(NvmlProcess)},
                         {find(name.text, ""), offsetof(NvmlProcess, gpu_instance)}};
    return versions[versions[0].list ? 0 : versions[1].list ? 1 : 2];
}

static bool load(void) {
    /* WSL keeps the library where only its own ld.so.conf points, and a container does not inherit that. */
    nvml.library = dlopen(LIBRARY, RTLD_LAZY) ?: dlopen("/usr/lib/wsl/lib/" LIBRARY, RTLD_LAZY);
    if (!nvml.library)
        return false;
    nvml.init = find("Init", "_v2") ?: find("Init", "");
    nvml.driver_version = find("SystemGetDriverVersion", "");
    nvml.count = find("DeviceGetCount", "_v2") ?: find("DeviceGetCount", "");
    nvml.device = find("DeviceGetHandleByIndex", "_v2") ?: find("DeviceGetHandleByIndex", "");
    nvml.model = find("DeviceGetName", "");
    nvml.uuid = find("DeviceGetUUID", "");
    nvml.memory = find("DeviceGetMemoryInfo", "");
    nvml.utilisation = find("DeviceGetUtilizationRates", "");
    nvml.mig_mode = find("DeviceGetMigMode", "");
    nvml.max_instances = find("DeviceGetMaxMigDeviceCount", "");
    nvml.instance = find("DeviceGetMigDeviceHandleByIndex", "");
    return true;
}

static NvmlCode start(void) {
    static const char *const kinds[] = {"Compute", "Graphics", "MPSCompute"};
    NvmlCode code = nvml.started ? NVML_CODE_OK : CALL(init);
    if (code != NVML_CODE_OK || nvml.started)
        return code;
    nvml.started = true;
    CALL(driver_version, nvml.version, sizeof nvml.version - 1);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        nvml.listers[i] = find_lister(kinds[i]);
    return code;
}

/* In a container the driver may list the host's PIDs, and one of those may be some other process's here. */
static bool may_be_another_process(pid_t pid) {
    if (!path_pid_namespace() || access(path_format("%s/nvidiactl", dev_root).text, F_OK) < 0)
        return false;
    int unused;
    AUTO_CLOSE int directory = proc_open("%d", pid);
    return directory < 0 || process_find_descriptors(directory, "/dev/nvidia", &unused, 1) == 0;
}

static void take_entry(Survey *survey, Gpu *gpu, const NvmlProcess *entry) {
    GpuUse use = {.pid = (pid_t)entry->pid,
                  .client = (uint64_t)entry->pid << 32 | (entry->gpu_instance & 0xffff) << 16 |
                            (entry->compute_instance & 0xffff),
                  .bytes = (double)entry->bytes};
    const char *unavailable_reason = NULL;
    if (entry->bytes == NVML_NO_VALUE)
        unavailable_reason = "the driver gives no figure for a process, as under WSL";
    else if (entry->bytes == 0 && path_pid_namespace())
        unavailable_reason = "the driver gives no figure for a process in a PID namespace; use the host's (--pid=host)";
    if (unavailable_reason) {
        use.bytes = NAN;
    } else if (may_be_another_process(use.pid)) {
        unavailable_reason =
            "the driver lists the host's PIDs, and this is another PID namespace; use the host's (--pid=host)";
        use.pid = 0;
    }
    if (unavailable_reason)
        snprintf(gpu->unavailable_reason, sizeof gpu->unavailable_reason, "%s", unavailable_reason);
    survey_add_use(survey, gpu, use);
}

static NvmlCode list_processes(Survey *survey, Gpu *gpu, NvmlDevice *device, const Lister *lister) {
    NvmlCode code = lister->list ? NVML_CODE_TOO_SMALL : NVML_CODE_NO_FUNCTION;
    unsigned room = FIRST_ROOM;
    for (int tries = 0; code == NVML_CODE_TOO_SMALL && tries < MAX_TRIES; tries++) {
        AUTO_FREE char *entries = must(calloc(room, WIDEST_ENTRY));
        unsigned count = room;
        code = lister->list(device, &count, entries);
        for (unsigned i = 0; code == NVML_CODE_OK && i < count && i < room; i++) {
            NvmlProcess entry = {0};
            memcpy(&entry, entries + i * lister->stride, lister->stride < sizeof entry ? lister->stride : sizeof entry);
            take_entry(survey, gpu, &entry);
        }
        room = (unsigned)fmin(2.0 * fmax(count, room), SURVEY_MAX_USES); /* it may grow again before the next call */
    }
    return code;
}

static void read_processes(Survey *survey, Gpu *gpu, NvmlDevice *device) {
    for (size_t i = 0; i < COUNT_OF(nvml.listers); i++) {
        NvmlCode code = list_processes(survey, gpu, device, &nvml.listers[i]);
        bool is_optional = i > 0 && (code == NVML_CODE_UNSUPPORTED || code == NVML_CODE_NO_FUNCTION);
        if (code != NVML_CODE_OK && !is_optional && !gpu->unavailable_reason[0])
            explain(gpu->unavailable_reason, sizeof gpu->unavailable_reason, code);
    }
}

static Gpu *read_device(Survey *survey, NvmlDevice *device, NvmlCode code, const char *name) {
    Gpu *gpu = survey_add_gpu(survey, "nvidia");
    if (!gpu)
        return NULL;
    snprintf(gpu->device.text, sizeof gpu->device.text, "%s", name);
    if (code != NVML_CODE_OK) {
        explain(gpu->trouble, sizeof gpu->trouble, code);
        explain(gpu->unavailable_reason, sizeof gpu->unavailable_reason, code);
        return NULL;
    }
    CALL(model, device, gpu->model, sizeof gpu->model - 1);
    CALL(uuid, device, gpu->address, sizeof gpu->address - 1);
    NvmlUtilisation utilisation;
    if (CALL(utilisation, device, &utilisation) == NVML_CODE_OK && utilisation.gpu <= 100)
        gpu->utilisation = utilisation.gpu / 100.0;
    NvmlMemory memory;
    code = CALL(memory, device, &memory);
    if (code == NVML_CODE_OK && memory.total > 0 && memory.total != NVML_NO_VALUE && memory.free <= memory.total) {
        gpu->total = (double)memory.total;
        gpu->free = (double)memory.free;
    } else {
        explain(gpu->trouble, sizeof gpu->trouble, code ?: NVML_CODE_UNSUPPORTED);
    }
    /* Some drivers of the GB10 give the machine's memory as the GPU's. */
    gpu->is_unified = code == NVML_CODE_UNSUPPORTED || survey->is_jetson || strstr(gpu->model, "GB10");
    return gpu;
}

/* An instance has memory of its own, so it is a GPU to us. Returns how many there are. */
static unsigned read_instances(Survey *survey, NvmlDevice *device, unsigned index) {
    unsigned enabled = 0, pending, most = 0, found = 0;
    if (CALL(mig_mode, device, &enabled, &pending) != NVML_CODE_OK || !enabled ||
        CALL(max_instances, device, &most) != NVML_CODE_OK)
        return 0;
    for (unsigned i = 0; i < most && i < MAX_INSTANCES; i++) {
        NvmlDevice *instance = NULL;
        NvmlCode code = CALL(instance, device, i, &instance);
        if (code == NVML_CODE_NOT_FOUND || code == NVML_CODE_NO_FUNCTION)
            continue;
        found++;
        Gpu *gpu = read_device(survey, instance, code, path_format("%u/%u", index, i).text);
        if (gpu)
            read_processes(survey, gpu, instance);
    }
    return found;
}

static bool is_jetson(void) {
    char family[32];
    file_read_at(AT_FDCWD, path_format("%s/devices/soc0/family", sys_root).text, family, sizeof family);
    return text_starts_with(family, "Tegra");
}

void nvml_survey(Survey *survey) {
    survey->is_jetson = is_jetson();
    survey->has_library = nvml.library || load();
    if (!survey->has_library) {
        snprintf(survey->nvidia_trouble, sizeof survey->nvidia_trouble,
                 "no NVIDIA driver: " LIBRARY " cannot be loaded");
        return;
    }
    unsigned count = 0;
    NvmlCode code = start() ?: CALL(count, &count);
    snprintf(survey->nvidia_version, sizeof survey->nvidia_version, "%s", nvml.version);
    if (code != NVML_CODE_OK)
        explain(survey->nvidia_trouble, sizeof survey->nvidia_trouble, code);
    for (unsigned index = 0; code == NVML_CODE_OK && index < count && index < SURVEY_MAX_GPUS; index++) {
        NvmlDevice *device = NULL;
        NvmlCode found = CALL(device, index, &device);
        if (found == NVML_CODE_OK && read_instances(survey, device, index) > 0)
            continue;
        Gpu *gpu = read_device(survey, device, found, path_format("%u", index).text);
        if (gpu)
            read_processes(survey, gpu, device);
    }
}

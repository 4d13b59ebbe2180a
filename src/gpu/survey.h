/* One look at every GPU of the machine, and at who holds its memory. NAN stands for what could not be read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/names.h"

#define SURVEY_MAX_GPUS 128
#define SURVEY_MAX_USES 4096

typedef struct Gpu {
    DeviceName device; /* "0", "0/1" for a MIG instance, "card0" for DRM */
    char model[96];
    char address[96]; /* NVIDIA's UUID, or else the PCI address */
    char driver[16];
    double total, free, utilisation;
    bool is_unified;              /* it has no memory of its own, and takes the machine's */
    double ownerless;             /* in use, but not by any living process that is listed */
    char trouble[160];            /* why total and free are missing, or empty */
    char unavailable_reason[160]; /* why the memory of its processes is missing, or empty */
} Gpu;

typedef struct GpuUse {
    pid_t pid;
    unsigned gpu;    /* its place in the survey */
    uint64_t client; /* uses of one GPU with the same client are one and the same memory */
    double bytes;
} GpuUse;

typedef struct Survey {
    bool has_library; /* NVML could be loaded, so it may work later even if it does not now */
    bool is_jetson;   /* its GPU takes the machine's memory, whether or not NVML lists it */
    char nvidia_version[80];
    char nvidia_trouble[256];
    size_t gpu_count, use_count;
    Gpu gpus[SURVEY_MAX_GPUS];
    GpuUse uses[SURVEY_MAX_USES];
} Survey;

/* NULL if there are too many. */
Gpu *survey_add_gpu(Survey *survey, const char *driver);

/* The same process and client a second time keep the larger figure. */
void survey_add_use(Survey *survey, Gpu *gpu, GpuUse use);

/* Whether no earlier use that `counts` accepts is of the same memory as this one. */
bool survey_is_first_use(const Survey *survey, const GpuUse *use, bool (*counts)(pid_t pid, const void *context),
                         const void *context);

/* Works out what no living process accounts for, once all uses are in. */
void survey_settle(Survey *survey);

const Gpu *survey_find(const Survey *survey, const char *device);

/* The part of NVIDIA's management library that we call, so that building needs no header of theirs. The test double
 * checks these layouts against the real nvml.h. */
#pragma once

#include <stdint.h>

typedef struct NvmlDevice NvmlDevice;

typedef enum NvmlCode {
    NVML_CODE_OK = 0,
    NVML_CODE_UNSUPPORTED = 3,
    NVML_CODE_NO_PERMISSION = 4,
    NVML_CODE_NOT_FOUND = 6,
    NVML_CODE_TOO_SMALL = 7,
    NVML_CODE_NO_DRIVER = 9,
    NVML_CODE_NO_FUNCTION = 13,
    NVML_CODE_GPU_LOST = 15,
    NVML_CODE_NEEDS_RESET = 16,
    NVML_CODE_BLOCKED = 17,
    NVML_CODE_MISMATCH = 18,
} NvmlCode;

#define NVML_NO_VALUE UINT64_MAX

typedef struct NvmlMemory {
    unsigned long long total, free, used;
} NvmlMemory;

typedef struct NvmlUtilisation {
    unsigned gpu, memory;
} NvmlUtilisation;

/* An entry of version 1 ends after `bytes`. */
typedef struct NvmlProcess {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
} NvmlProcess;

/* AMD's and Intel's GPUs: their capacity from sysfs, and each process's memory from the fdinfo of its descriptors. */
#pragma once

#include "gpu/survey.h"

/* Which descriptors of which processes are GPUs'. All zero at the start. */
typedef struct DrmCache {
    struct DrmUser *users; /* by PID */
    size_t count;
} DrmCache;

/* What one descriptor's fdinfo says. */
typedef struct DrmClient {
    char address[32];
    uint64_t id;
    double device_bytes, system_bytes; /* NAN where it has no such region */
} DrmClient;

/* False if the text is not of a DRM client. It is changed. */
bool drm_parse_fdinfo(char *text, DrmClient *ret);

/* Adds the GPUs, and the uses of `pids`, which are in rising order. */
void drm_survey(Survey *survey, DrmCache *cache, const pid_t *pids, size_t count, double now_s);
void drm_cache_finish(DrmCache *cache);

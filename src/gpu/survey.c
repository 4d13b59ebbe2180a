#include "gpu/survey.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"
#include "proc/process.h"

Gpu *survey_add_gpu(Survey *survey, const char *driver) {
    if (survey->gpu_count == SURVEY_MAX_GPUS)
        return NULL;
    Gpu *gpu = &survey->gpus[survey->gpu_count++];
    *gpu = (Gpu){.total = NAN, .free = NAN, .utilisation = NAN, .ownerless = NAN};
    snprintf(gpu->driver, sizeof gpu->driver, "%s", driver);
    return gpu;
}

void survey_add_use(Survey *survey, Gpu *gpu, GpuUse use) {
    use.gpu = (unsigned)(gpu - survey->gpus);
    for (GpuUse *known = survey->uses; known < survey->uses + survey->use_count; known++) {
        if (known->gpu == use.gpu && known->pid == use.pid && known->client == use.client) {
            known->bytes = fmax(known->bytes, use.bytes);
            return;
        }
    }
    if (survey->use_count < SURVEY_MAX_USES)
        survey->uses[survey->use_count++] = use;
    else
        snprintf(gpu->unavailable_reason, sizeof gpu->unavailable_reason, "more than %d processes use the GPUs",
                 SURVEY_MAX_USES);
}

bool survey_is_first_use(const Survey *survey, const GpuUse *use, bool (*counts)(pid_t pid, const void *context),
                         const void *context) {
    for (const GpuUse *earlier = survey->uses; earlier < use; earlier++)
        if (earlier->gpu == use->gpu && earlier->client == use->client && counts(earlier->pid, context))
            return false;
    return true;
}

static bool is_alive(pid_t pid, UNUSED const void *context) {
    ProcessStat stat;
    return process_peek(pid, &stat) >= 0 && (stat.state != 'Z' || stat.threads > 1);
}

void survey_settle(Survey *survey) {
    for (Gpu *gpu = survey->gpus; gpu < survey->gpus + survey->gpu_count; gpu++)
        gpu->ownerless = gpu->total - gpu->free;
    for (const GpuUse *use = survey->uses; use < survey->uses + survey->use_count; use++)
        if (use->bytes > 0 && is_alive(use->pid, NULL) && survey_is_first_use(survey, use, is_alive, NULL))
            survey->gpus[use->gpu].ownerless -= use->bytes;
}

const Gpu *survey_find(const Survey *survey, const char *device) {
    for (size_t i = 0; i < survey->gpu_count; i++)
        if (strcmp(survey->gpus[i].device.text, device) == 0)
            return &survey->gpus[i];
    return NULL;
}

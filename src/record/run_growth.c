#include "record/run_growth.h"

#include <math.h>
#include <string.h>

static const ResourceFigures *find(const Figures *figures, ResourceKind kind, const char *device) {
    FOR_EACH_ITEM (ResourceFigures, resource, &figures->resources)
        if (resource->kind == kind && strcmp(resource->device.text, device) == 0)
            return resource;
    return NULL;
}

const ResourceFigures *run_resource(const Figures *figures, const char *device) {
    return find(figures, *device ? RESOURCE_GPU : RESOURCE_MEMORY, device);
}

const ResourceFigures *run_fullest_gpu(const Figures *figures) {
    const ResourceFigures *fullest = NULL;
    FOR_EACH_ITEM (ResourceFigures, resource, &figures->resources)
        if (resource->kind == RESOURCE_GPU && resource->peak > (fullest ? fullest->peak : 0))
            fullest = resource;
    return fullest;
}

/* The detector knows best what a leak or a filling cache does at the end. Otherwise the whole run says more. */
RunGrowth run_growth(const Figures *figures, const ResourceFigures *resource) {
    if (!resource)
        return (RunGrowth){NAN, NAN, NAN};
    const ResourceFigures *tensors = find(figures, RESOURCE_GPU_ALLOCATED, resource->device.text),
                          *last = tensors && tensors->verdict == VERDICT_LEAK ? tensors : resource;
    double plateau = isnan(resource->bound) ? resource->plateau : resource->bound;
    bool is_judged = !isnan(resource->overall_per_s);
    if (last->rate_per_s > 0 && (last->verdict == VERDICT_LEAK || !isnan(plateau) || !is_judged))
        return (RunGrowth){last->rate_per_s, last->per_step, plateau};
    if (is_judged)
        return (RunGrowth){resource->overall_per_s, resource->overall_per_step,
                           resource->overall_per_s > 0 ? plateau : NAN};
    return last->verdict == VERDICT_STEADY ? (RunGrowth){0, 0, NAN} : (RunGrowth){NAN, NAN, plateau};
}

Phrase run_growth_phrase(const RunGrowth *growth, bool per_step) {
    Phrase phrase = {"unknown"};
    if (growth->per_s == 0)
        phrase = (Phrase){"none"};
    else if (per_step && growth->per_step > 0)
        snprintf(phrase.text, sizeof phrase.text, "%.30s per step", size_phrase(growth->per_step).text);
    else if (growth->per_s > 0)
        snprintf(phrase.text, sizeof phrase.text, "%.30s/h", size_phrase(3600 * growth->per_s).text);
    return phrase;
}

double run_seconds(const Figures *figures) {
    return fmax(figures->elapsed_s - fmax(figures->held_s, 0), 0);
}

double run_judged_s(const Figures *figures) {
    return isnan(figures->judged_s) ? run_seconds(figures) / 2 : figures->judged_s;
}

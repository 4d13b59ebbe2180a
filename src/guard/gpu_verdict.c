#include "guard/gpu_verdict.h"

#include <math.h>

#include "guard/gpus.h"

/* Shares of the GPU's size from which each is to blame. */
#define HUGE_REQUEST_SHARE 0.5
#define NEIGHBOUR_SHARE 0.1
#define FRAGMENTATION_SHARE 0.05

/* NAN stands for what is not known. */
typedef struct Scene {
    const UncaughtError *error;
    const Resource *gpu; /* or NULL */
    double capacity, allocated;
    double others;           /* what processes outside the job hold */
    const GpuUse *neighbour; /* the largest of those, or NULL */
} Scene;

typedef struct GpuVerdict {
    const char *name, *advice;
} GpuVerdict;

static double room_of(const Resource *gpu) {
    return fmin(gpu->ceiling - gpu->used, gpu->sibling->ceiling - gpu->sibling->used);
}

/* A framework numbers its devices in its own way, so the job's fullest is taken. */
static const Resource *fullest_gpu(const Monitor *monitor) {
    const Resource *fullest = NULL;
    for (size_t i = 0; i < monitor->gpu_count; i++)
        if (!fullest || room_of(monitor->gpus[i]) < room_of(fullest))
            fullest = monitor->gpus[i];
    return fullest;
}

static void find_neighbours(const Job *job, Scene *scene) {
    const Survey *survey = gpus_helper()->latest;
    if (!survey || (!scene->gpu && survey->gpu_count != 1))
        return;
    const Gpu *gpu = scene->gpu ? survey_find(survey, scene->gpu->device.text) : survey->gpus;
    double others = 0;
    for (const GpuUse *use = survey->uses; use < survey->uses + survey->use_count; use++) {
        if (&survey->gpus[use->gpu] != gpu || !(use->bytes > 0) || tree_find(&job->live->tree, use->pid) ||
            tree_find_departure(&job->live->tree, use->pid).pid)
            continue;
        others += use->bytes;
        scene->neighbour = !scene->neighbour || use->bytes > scene->neighbour->bytes ? use : scene->neighbour;
    }
    scene->others = scene->neighbour ? others : scene->others;
    scene->capacity = gpu && isnan(scene->capacity) ? gpu->total : scene->capacity;
}

static const Resource *leaking_part(const Resource *gpu) {
    if (gpu && verdict_is_alarm(gpu->sibling->detector.assessment.verdict))
        return gpu->sibling;
    return gpu && verdict_is_alarm(gpu->detector.assessment.verdict) ? gpu : NULL;
}

static GpuVerdict describe_leak(Text *text, const Resource *leaking) {
    const Forecast *forecast = &leaking->detector.assessment.forecast;
    text_append(text, "it had filled the GPU with %s, and was leaking", size_phrase(leaking->used).text);
    if (forecast->per_step > 0)
        text_append(text, " %s per step", size_phrase(forecast->per_step).text);
    else if (forecast->rate_per_s > 0)
        text_append(text, " %s/h", size_phrase(3600 * forecast->rate_per_s).text);
    return (GpuVerdict){
        "leak", "The line that failed is only where it ran out. Fix the leak; a smaller batch would just put it off."};
}

static GpuVerdict describe_neighbour(Text *text, const Registry *registry, const Scene *scene) {
    text_append(text, "other processes held %s of the GPU's %s", size_phrase(scene->others).text,
                size_phrase(scene->capacity).text);
    const GpuUse *use = scene->neighbour;
    const Job *other = use ? registry_find_process(registry, use->pid, NULL) : NULL;
    ProcessStat stat = {.name = "a process"};
    if (use && !other)
        process_peek(use->pid, &stat);
    if (other)
        text_append(text, ", and the job %.100s of %.32s (%s)", other->record->name,
                    other->record->user ?: "another user", other->record->id);
    else if (use)
        text_append(text, ", and %s (PID %d)", stat.name, use->pid);
    if (use)
        text_append(text, " had %s of that", size_phrase(use->bytes).text);
    return (GpuVerdict){"neighbour", "Choose another GPU with CUDA_VISIBLE_DEVICES, or wait until this one is free."};
}

static GpuVerdict describe_full(Text *text, const Scene *scene) {
    const UncaughtError *error = scene->error;
    if (!(scene->allocated > 0)) {
        text_append(text, "what filled the GPU is not known");
        return (GpuVerdict){"unknown", NULL};
    }
    text_append(text, "the model and the batch do not fit: tensors held %s", size_phrase(scene->allocated).text);
    if (scene->capacity > 0)
        text_append(text, " of the GPU's %s", size_phrase(scene->capacity).text);
    double model = error->parameters + error->gradients + error->optimizer;
    if (model > 0)
        text_append(text, " (parameters %s, gradients %s, optimizer state %s, the rest %s)",
                    size_phrase(error->parameters).text, size_phrase(error->gradients).text,
                    size_phrase(error->optimizer).text, size_phrase(fmax(scene->allocated - model, 0)).text);
    return (GpuVerdict){
        "does_not_fit",
        model > scene->allocated / 2
            ? "The model takes most of it: use a lower precision or a smaller optimizer state, or shard it."
            : "Use a smaller batch with gradient accumulation, mixed precision, or activation checkpointing."};
}

static GpuVerdict describe(Text *text, const Registry *registry, const Scene *scene) {
    const UncaughtError *error = scene->error;
    double lacking = fmax(error->requested - fmax(error->free, 0), 0);
    bool is_fragmented = error->cached >= fmax(lacking, FRAGMENTATION_SHARE * scene->capacity);
    if (error->requested > HUGE_REQUEST_SHARE * scene->capacity) {
        text_append(text, "that one request is %s the GPU's %s",
                    error->requested > scene->capacity ? "more than" : "over half of",
                    size_phrase(scene->capacity).text);
        return (GpuVerdict){"huge_request", "Check the shapes on that line, or work on it in pieces."};
    }
    if (leaking_part(scene->gpu))
        return describe_leak(text, leaking_part(scene->gpu));
    if (scene->others >= fmax(lacking, NEIGHBOUR_SHARE * scene->capacity) &&
        !(is_fragmented && error->cached > scene->others))
        return describe_neighbour(text, registry, scene);
    if (!is_fragmented)
        return describe_full(text, scene);
    text_append(text, "the framework's cache had %s free, but in pieces that were too small",
                size_phrase(error->cached).text);
    return (GpuVerdict){"fragmentation",
                        "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad batches to a few sizes."};
}

void gpu_verdict_explain(const Registry *registry, const Job *job, const UncaughtError *error, Incident *incident) {
    Scene scene = {.error = error,
                   .gpu = fullest_gpu(job->live->monitor),
                   .capacity = error->capacity,
                   .allocated = error->allocated,
                   .others = error->capacity - error->free - error->own};
    if (scene.gpu && isnan(scene.allocated))
        scene.allocated = scene.gpu->sibling->peak;
    if (scene.gpu && job->live->probes.count > 1) /* its own other processes are no neighbours */
        scene.others -= fmax(scene.gpu->used - error->own, 0);
    find_neighbours(job, &scene);
    Text text = {""};
    text_append(&text, "%s; ", incident->text);
    GpuVerdict verdict = describe(&text, registry, &scene);
    field_set_text(&incident->text, text.text);
    field_set_text(&incident->advice, verdict.advice);
    snprintf(incident->verdict, sizeof incident->verdict, "%s", verdict.name);
}

#include "guard/gpu_usage.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

#define SAMPLE_INTERVAL_S 0.45
/* A job has this long to reach its GPU before a limit that cannot be enforced is worth a warning. */
#define WARNING_AGE_S 3.0

/* Sums over the job's processes on one device. NAN while there is no part to add. */
typedef struct Holding {
    bool is_listed;
    double driver, allocated, reserved, capacity;
} Holding;

static void add_to(double *sum, double part) {
    *sum = isnan(part) ? *sum : fmax(*sum, 0) + part;
}

static bool is_member(pid_t pid, const void *tree) {
    return tree_find(tree, pid) != NULL;
}

static void take_uses(Live *live, const Survey *survey, Holding *holdings) {
    FOR_EACH_MEMBER (member, &live->tree)
        member->gpu_bytes = 0;
    for (size_t i = 0; survey && i < survey->use_count; i++) {
        const GpuUse *use = &survey->uses[i];
        Member *member = use->bytes == 0 ? NULL : tree_find(&live->tree, use->pid);
        int place = member ? monitor_place_gpu(live->monitor, survey->gpus[use->gpu].device.text) : -1;
        if (place < 0 || !survey_is_first_use(survey, use, is_member, &live->tree))
            continue;
        Holding *holding = &holdings[place];
        holding->driver =
            (holding->is_listed ? holding->driver : 0) + use->bytes; /* one unknown part makes it unknown */
        holding->is_listed = true;
        member->gpu_bytes += fmax(use->bytes, 0);
    }
}

/* Of the GPUs on which the driver lists the process, if there are as many as its framework has. */
static const Gpu *nth_gpu_of(const Survey *survey, pid_t pid, size_t nth, size_t expected_count) {
    const Gpu *found = NULL;
    size_t count = 0;
    for (unsigned place = 0; place < survey->gpu_count; place++) {
        bool uses_it = false;
        for (size_t i = 0; i < survey->use_count && !uses_it; i++)
            uses_it = survey->uses[i].pid == pid && survey->uses[i].gpu == place && survey->uses[i].bytes != 0;
        if (uses_it && count++ == nth)
            found = &survey->gpus[place];
    }
    return count == expected_count ? found : NULL;
}

/* A framework numbers its devices in its own way. The surest evidence comes first. NULL if nothing tells yet. */
static const char *identify(const Probe *probe, size_t index, const Survey *known) {
    const FrameworkGpu *theirs = &probe->gpus[index];
    if (!known || known->gpu_count == 0)
        return known ? theirs->name.text : NULL;
    const Gpu *gpu = NULL;
    for (size_t i = 0; i < known->gpu_count && !gpu && strlen(theirs->hint) >= 8; i++)
        if (strcasestr(known->gpus[i].address, theirs->hint))
            gpu = &known->gpus[i];
    if (!gpu && probe->gpu_count == 1)
        gpu = nth_gpu_of(known, probe->pid, 0, 1);
    gpu = gpu ?: survey_find(known, theirs->hint);
    gpu = gpu ?: nth_gpu_of(known, probe->pid, index, probe->gpu_count);
    gpu = gpu ?: known->gpu_count == 1 ? known->gpus : NULL;
    return gpu ? gpu->device.text : NULL;
}

static void take_frameworks(Live *live, const Survey *known, Holding *holdings) {
    for (const Probe *probe = live->probes; probe; probe = probe->next) {
        for (size_t i = 0; i < probe->gpu_count; i++) {
            FrameworkGpu theirs = probe->gpus[i];
            const char *device = identify(probe, i, known);
            int place = device ? monitor_place_gpu(live->monitor, device) : -1;
            if (place < 0)
                continue;
            add_to(&holdings[place].allocated, theirs.allocated);
            add_to(&holdings[place].reserved, theirs.reserved);
            add_to(&holdings[place].capacity, fmin(theirs.capacity, INFINITY));
        }
    }
}

static void settle(Job *job, size_t place, const Gpu *gpu, const Holding *holding, bool is_jetson) {
    Live *live = job->live;
    Resource *resource = live->monitor->gpus[place];
    typeof(live->gpus.devices[0]) *device = &live->gpus.devices[place];
    double driver = holding->is_listed ? holding->driver : gpu && !gpu->unavailable_reason[0] ? 0 : NAN;
    double held = isnan(driver) ? fmax(holding->reserved, holding->allocated) : driver;
    double pool = isnan(holding->reserved) ? driver : holding->reserved;
    *row_gpu_cell(&live->row, place, 0) = held;
    /* A process that has left the GPU reports nothing, but its tensors are known to be gone. */
    live->row.gpus[place].allocated = held == 0 && resource->twin->peak > 0 ? 0 : holding->allocated;
    live->row.gpus[place].cached = pool >= holding->allocated ? pool - holding->allocated : NAN;

    device->is_frameworks_word = isnan(driver) && !isnan(held);
    device->total = gpu && !isnan(gpu->total) ? gpu->total : device->total;
    /* Unified memory is charged to no cgroup, so only the machine limits it. */
    const Pool *machine = live->pools[0];
    device->is_unified = gpu ? gpu->is_unified : device->is_unified || is_jetson;
    if (device->is_unified && !(device->total > 0))
        device->total = machine->supply.total;
    job_apply_limits(job);
    resource->ceiling =
        fmin(held + fmin(gpu ? gpu->free : NAN, device->is_unified ? pool_room(machine) : NAN), INFINITY);
    monitor_bound_tensors(resource, held - pool, holding->capacity);
    if (job->state != JOB_ENDING) {
        device->held_before = held;
        device->ownerless_before = gpu ? gpu->ownerless - (isnan(driver) ? held : 0) : NAN;
    }
}

static void note_unavailable(Job *job, const Survey *survey, const char *absence) {
    GpuWatch *watch = &job->live->gpus;
    const char *unavailable_reason = absence ?: "";
    for (size_t i = 0; survey && i < survey->gpu_count && !*unavailable_reason; i++)
        unavailable_reason = survey->gpus[i].unavailable_reason;
    snprintf(watch->unavailable_reason, sizeof watch->unavailable_reason, "%s", unavailable_reason);
}

static void warn_of_idle_limit(Job *job, const GpuHelper *gpu_helper) {
    Live *live = job->live;
    Size limit = job->options.gpu_limit;
    if (live->gpus.warned_of_limit || isinf(limit_resolve(limit, GIB)) || live->row.t < WARNING_AGE_S ||
        !(gpu_helper->latest || gpu_helper->failure[0]))
        return;
    const char *cause = isnan(job_gpu_bytes(job)) ? live->gpus.unavailable_reason : NULL;
    for (size_t i = 0; i < live->monitor->gpu_count && !cause; i++)
        if (isinf(live->monitor->gpus[i]->limit))
            cause = "the GPU's size is not known, so give the limit in bytes";
    if (cause)
        job_event(job, "warning", "has a --gpu-limit that cannot be enforced for now: %s", cause);
    live->gpus.warned_of_limit = cause != NULL;
}

static void warn_of_unified_memory(Job *job) {
    Live *live = job->live;
    for (size_t i = 0; i < live->monitor->gpu_count && !live->gpus.warned_of_unified; i++) {
        const Resource *gpu = live->monitor->gpus[i];
        live->gpus.warned_of_unified = live->gpus.devices[i].is_unified && gpu->used > 0 && isinf(gpu->limit);
        if (live->gpus.warned_of_unified)
            job_event(job, "warning",
                      "uses GPU %s, whose memory is the machine's own. --limit does not count that, and if it runs "
                      "out the machine may hang; give a --gpu-limit",
                      gpu->device.text);
    }
}

void gpu_usage_measure(Job *job, const GpuHelper *gpu_helper, double now_s) {
    Live *live = job->live;
    GpuWatch *watch = &live->gpus;
    const Survey *survey = gpu_helper_fresh(gpu_helper, now_s);
    bool has_figures = survey && survey->gpu_count > 0;
    if (has_figures ? watch->generation == gpu_helper->generation : now_s - watch->taken_s < SAMPLE_INTERVAL_S)
        return;
    watch->generation = gpu_helper->generation;
    watch->taken_s = now_s;

    Holding holdings[MONITOR_MAX_GPUS];
    for (size_t i = 0; i < MONITOR_MAX_GPUS; i++)
        holdings[i] = (Holding){false, NAN, NAN, NAN, NAN};
    take_uses(live, survey, holdings);
    take_frameworks(live, gpu_helper->latest, holdings);
    note_unavailable(job, survey, gpu_helper_absence(gpu_helper, now_s));
    for (size_t i = 0; i < live->monitor->gpu_count; i++)
        settle(job, i, survey ? survey_find(survey, live->monitor->gpus[i]->device.text) : NULL, &holdings[i],
               gpu_helper->latest && gpu_helper->latest->is_jetson);

    Reading when = row_to_reading(&live->row);
    bool is_sample = when.t - watch->sampled_t >= SAMPLE_INTERVAL_S && !live->brake.held && !live->suspended &&
                     job->state != JOB_ENDING;
    watch->sampled_t = is_sample ? when.t : watch->sampled_t;
    monitor_take_gpus(live->monitor, &when, live->row.gpus, is_sample);
    warn_of_idle_limit(job, gpu_helper);
    warn_of_unified_memory(job);
}

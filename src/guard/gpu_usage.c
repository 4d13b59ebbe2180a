#include "guard/gpu_usage.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "diagnose/link.h"

#define SAMPLE_INTERVAL_S 0.45
/* A job has this long to reach its GPU before a limit that cannot be enforced is worth a warning. */
#define WARNING_AGE_S 3.0
/* Tearing down a large context takes the driver a few seconds. */
#define RELEASE_S 8.0

typedef struct Device {
    bool is_from_framework;               /* the driver gives no figure, so the framework's stands in */
    bool is_unified;                      /* its memory is the machine's */
    double held_before, ownerless_before; /* the job's end */
} Device;

typedef struct GpuUsage {
    Device devices[MONITOR_MAX_GPUS];
    char unavailable_reason[160]; /* why some of its GPU memory may be unseen, or empty */
    uint64_t generation;          /* of the last survey that was taken in */
    double taken_s, sampled_t;
    double gone_s; /* when its last process went, or 0 */
    bool warned_of_limit, warned_of_unified;
} GpuUsage;

/* Sums over the job's processes on one device. NAN while there is no part to add. */
typedef struct DeviceSum {
    bool is_listed;
    double driver, allocated, reserved, capacity;
} DeviceSum;

void gpu_usage_start(Job *job) {
    job->live->gpu_usage = must(malloc(sizeof(GpuUsage)));
    *job->live->gpu_usage = (GpuUsage){.sampled_t = -INFINITY};
}

void gpu_usage_finish(Job *job) {
    free(job->live->gpu_usage);
}

double gpu_usage_bytes(const Job *job) {
    const Monitor *monitor = job->live->monitor;
    double sum = monitor->gpu_count == 0 && *gpu_usage_unavailable_reason(job) ? NAN : 0;
    for (size_t i = 0; i < monitor->gpu_count; i++)
        sum += monitor->gpus[i]->used;
    return sum;
}

const char *gpu_usage_unavailable_reason(const Job *job) {
    return job->live->gpu_usage->unavailable_reason;
}

bool gpu_usage_is_from_framework(const Job *job, size_t place) {
    return job->live->gpu_usage->devices[place].is_from_framework;
}

bool gpu_usage_is_unified(const Job *job, size_t place) {
    return job->live->gpu_usage->devices[place].is_unified;
}

static void add_to(double *sum, double part) {
    *sum = isnan(part) ? *sum : fmax(*sum, 0) + part;
}

static bool is_member(pid_t pid, const void *tree) {
    return tree_find(tree, pid) != NULL;
}

static void take_uses(Live *live, const Survey *survey, DeviceSum *sums) {
    FOR_EACH_MEMBER (member, &live->tree)
        member->gpu_bytes = 0;
    for (size_t i = 0; survey && i < survey->use_count; i++) {
        const GpuUse *use = &survey->uses[i];
        Member *member = use->bytes == 0 ? NULL : tree_find(&live->tree, use->pid);
        int place = member ? monitor_place_gpu(live->monitor, survey->gpus[use->gpu].device.text) : -1;
        if (place < 0 || !survey_is_first_use(survey, use, is_member, &live->tree))
            continue;
        DeviceSum *sum = &sums[place];
        sum->driver = (sum->is_listed ? sum->driver : 0) + use->bytes; /* one unknown part makes it unknown */
        sum->is_listed = true;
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
static const char *identify(const ProbeLink *link, size_t index, const Survey *known) {
    size_t count;
    const FrameworkGpu *theirs = &link_gpus(link, &count)[index];
    if (!known || known->gpu_count == 0)
        return known ? theirs->name.text : NULL;
    const Gpu *gpu = NULL;
    for (size_t i = 0; i < known->gpu_count && !gpu && strlen(theirs->hint) >= 8; i++)
        if (strcasestr(known->gpus[i].address, theirs->hint))
            gpu = &known->gpus[i];
    if (!gpu && count == 1)
        gpu = nth_gpu_of(known, link_pid(link), 0, 1);
    gpu = gpu ?: survey_find(known, theirs->hint);
    gpu = gpu ?: nth_gpu_of(known, link_pid(link), index, count);
    gpu = gpu ?: known->gpu_count == 1 ? known->gpus : NULL;
    return gpu ? gpu->device.text : NULL;
}

static void take_frameworks(Live *live, const Survey *known, DeviceSum *sums) {
    FOR_EACH_ITEM (ProbeLink, link, &live->probes) {
        size_t count;
        const FrameworkGpu *gpus = link_gpus(link, &count);
        for (size_t i = 0; i < count; i++) {
            FrameworkGpu theirs = gpus[i];
            const char *device = identify(link, i, known);
            int place = device ? monitor_place_gpu(live->monitor, device) : -1;
            if (place < 0)
                continue;
            add_to(&sums[place].allocated, theirs.allocated);
            add_to(&sums[place].reserved, theirs.reserved);
            add_to(&sums[place].capacity, fmin(theirs.capacity, INFINITY));
        }
    }
}

static void settle(Job *job, size_t place, const Gpu *gpu, const DeviceSum *sum, bool is_jetson) {
    Live *live = job->live;
    Resource *resource = live->monitor->gpus[place];
    Device *device = &live->gpu_usage->devices[place];
    double driver = sum->is_listed ? sum->driver : gpu && !gpu->unavailable_reason[0] ? 0 : NAN;
    double held = isnan(driver) ? fmax(sum->reserved, sum->allocated) : driver;
    double pool = isnan(sum->reserved) ? driver : sum->reserved;
    *row_gpu_cell(&live->row, place, 0) = held;
    /* A process that has left the GPU reports nothing, but its tensors are known to be gone. */
    live->row.gpus[place].allocated = held == 0 && resource->sibling->peak > 0 ? 0 : sum->allocated;
    live->row.gpus[place].cached = pool >= sum->allocated ? pool - sum->allocated : NAN;

    device->is_from_framework = isnan(driver) && !isnan(held);
    double *total = &live->gpu_totals[place];
    *total = gpu && !isnan(gpu->total) ? gpu->total : *total;
    /* Unified memory is charged to no cgroup, so only the machine limits it. */
    const Pool *machine = live->pools[0];
    device->is_unified = gpu ? gpu->is_unified : device->is_unified || is_jetson;
    if (device->is_unified && !(*total > 0))
        *total = machine->supply.total;
    job_apply_limits(job);
    resource->ceiling =
        fmin(held + fmin(gpu ? gpu->free : NAN, device->is_unified ? pool_room(machine) : NAN), INFINITY);
    monitor_bound_tensors(resource, held - pool, sum->capacity);
    if (job->record->state != JOB_ENDING) {
        device->held_before = held;
        device->ownerless_before = gpu ? gpu->ownerless - (isnan(driver) ? held : 0) : NAN;
    }
}

static void note_unavailable(Job *job, const Survey *survey, const char *absence) {
    GpuUsage *watch = job->live->gpu_usage;
    const char *unavailable_reason = absence ?: "";
    for (size_t i = 0; survey && i < survey->gpu_count && !*unavailable_reason; i++)
        unavailable_reason = survey->gpus[i].unavailable_reason;
    snprintf(watch->unavailable_reason, sizeof watch->unavailable_reason, "%s", unavailable_reason);
}

static void warn_of_idle_limit(Job *job, const GpuHelper *gpu_helper) {
    Live *live = job->live;
    Size limit = job->options.gpu_limit;
    if (live->gpu_usage->warned_of_limit || isinf(limit_resolve(limit, GIB)) || live->row.t < WARNING_AGE_S ||
        !(gpu_helper->latest || gpu_helper->failure[0]))
        return;
    const char *reason = isnan(gpu_usage_bytes(job)) ? live->gpu_usage->unavailable_reason : NULL;
    for (size_t i = 0; i < live->monitor->gpu_count && !reason; i++)
        if (isinf(live->monitor->gpus[i]->limit))
            reason = "the GPU's size is not known, so give the limit in bytes";
    if (reason)
        job_event(job, EVENT_WARNING, "has a --gpu-limit that cannot be enforced for now: %s", reason);
    live->gpu_usage->warned_of_limit = reason != NULL;
}

static void warn_of_unified_memory(Job *job) {
    Live *live = job->live;
    for (size_t i = 0; i < live->monitor->gpu_count && !live->gpu_usage->warned_of_unified; i++) {
        const Resource *gpu = live->monitor->gpus[i];
        live->gpu_usage->warned_of_unified =
            live->gpu_usage->devices[i].is_unified && gpu->used > 0 && isinf(gpu->limit);
        if (live->gpu_usage->warned_of_unified)
            job_event(job, EVENT_WARNING,
                      "uses GPU %s, whose memory is the machine's own. --limit does not count that, and if it runs "
                      "out the machine may hang; give a --gpu-limit",
                      gpu->device.text);
    }
}

void gpu_usage_measure(Job *job, const GpuHelper *gpu_helper, double now_s) {
    Live *live = job->live;
    GpuUsage *watch = live->gpu_usage;
    const Survey *survey = gpu_helper_fresh(gpu_helper, now_s);
    bool has_figures = survey && survey->gpu_count > 0;
    if (has_figures ? watch->generation == gpu_helper->generation : now_s - watch->taken_s < SAMPLE_INTERVAL_S)
        return;
    watch->generation = gpu_helper->generation;
    watch->taken_s = now_s;

    DeviceSum sums[MONITOR_MAX_GPUS];
    for (size_t i = 0; i < MONITOR_MAX_GPUS; i++)
        sums[i] = (DeviceSum){false, NAN, NAN, NAN, NAN};
    take_uses(live, survey, sums);
    take_frameworks(live, gpu_helper->latest, sums);
    note_unavailable(job, survey, gpu_helper_absence(gpu_helper, now_s));
    for (size_t i = 0; i < live->monitor->gpu_count; i++)
        settle(job, i, survey ? survey_find(survey, live->monitor->gpus[i]->device.text) : NULL, &sums[i],
               gpu_helper->latest && gpu_helper->latest->is_jetson);

    Reading when = row_to_reading(&live->row);
    bool is_sample = when.t - watch->sampled_t >= SAMPLE_INTERVAL_S && !live->brake.held && !live->suspended &&
                     job->record->state != JOB_ENDING;
    watch->sampled_t = is_sample ? when.t : watch->sampled_t;
    monitor_take_gpus(live->monitor, &when, live->row.gpus, is_sample);
    warn_of_idle_limit(job, gpu_helper);
    warn_of_unified_memory(job);
}

/* What a job leaves behind belongs to no living process. NAN if that cannot be told. */
static double unreleased(const Job *job, const Survey *survey, size_t place) {
    const Gpu *gpu = survey ? survey_find(survey, job->live->monitor->gpus[place]->device.text) : NULL;
    double held = job->live->gpu_usage->devices[place].held_before;
    if (!(held > 0) || isnan(job->live->gpu_usage->devices[place].ownerless_before))
        return 0;
    double left = gpu ? gpu->ownerless - job->live->gpu_usage->devices[place].ownerless_before : NAN;
    return left < held / 4 ? 0 : left > held ? held : left;
}

bool gpu_usage_awaits_release(Job *job, const GpuHelper *gpu_helper, double now_s) {
    Live *live = job->live;
    if (job->record->state != JOB_ENDING || live->monitor->gpu_count == 0)
        return false;
    if (live->gpu_usage->gone_s == 0)
        live->gpu_usage->gone_s = now_s;
    const Survey *survey =
        gpu_helper->answered_s - gpu_helper->cost_s > live->gpu_usage->gone_s ? gpu_helper->latest : NULL;
    double sum = 0;
    for (size_t i = 0; i < live->monitor->gpu_count; i++)
        sum += unreleased(job, survey, i);
    if (sum != 0 && now_s - live->gpu_usage->gone_s < RELEASE_S)
        return true;
    job->record->has_checked_gpu_release = true;
    job->record->gpu_unreleased_bytes = sum;
    for (size_t i = 0; i < live->monitor->gpu_count; i++) {
        const char *device = live->monitor->gpus[i]->device.text;
        double left = unreleased(job, survey, i);
        if (isnan(left))
            job_event(job, EVENT_WARNING, "has ended, but whether its memory on GPU %s came back cannot be read",
                      device);
        else if (left > 0)
            job_event(job, EVENT_GPU_UNRELEASED,
                      "has ended, but %s of its memory on GPU %s has not come back; look for a process that still has "
                      "the device open: fuser -v /dev/nvidia* /dev/dri/*",
                      size_phrase(left).text, device);
    }
    return false;
}

#include "control/machine.h"

#include <math.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "config.h"
#include "control/archive.h"
#include "control/publish.h"
#include "guard/gpus.h"
#include "proc/features.h"
#include "proc/roots.h"

static json_t *text_or_null(const char *text) {
    return text && *text ? json_text(text) : json_null();
}

static json_t *view_gpu(const Gpu *gpu, const char *expiry) {
    return json_pack("{s:s, s:b, s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o}", "device", gpu->device.text, "unified",
                     gpu->is_unified, "model", text_or_null(gpu->model), "address", text_or_null(gpu->address),
                     "driver", gpu->driver, "total_bytes", json_whole(gpu->total), "free_bytes",
                     json_whole(expiry ? NAN : gpu->free), "utilisation_ratio",
                     json_figure(expiry ? NAN : gpu->utilisation), "unavailable", text_or_null(expiry ?: gpu->trouble),
                     "processes_unavailable", text_or_null(expiry ?: gpu->unavailable_reason));
}

static void add_gpus(json_t *view, const GpuHelper *gpu_helper) {
    const Survey *latest = gpu_helper->latest;
    const char *absence = gpu_helper_absence(gpu_helper, clock_now_s());
    json_t *gpus = json_array();
    for (size_t i = 0; latest && i < latest->gpu_count; i++)
        json_array_append_new(gpus, view_gpu(&latest->gpus[i], absence));
    json_object_set_new(view, "jetson", json_boolean(latest && latest->is_jetson));
    json_object_update_new(view, json_pack("{s:o, s:o, s:b, s:o, s:o}", "gpus", gpus, "gpus_unavailable",
                                           text_or_null(absence), "gpus_pending",
                                           !gpu_helper_fresh(gpu_helper, clock_now_s()) && !gpu_helper->failure[0],
                                           "nvidia_version", text_or_null(latest ? latest->nvidia_version : NULL),
                                           "nvidia_unavailable", text_or_null(latest ? latest->nvidia_trouble : NULL)));
}

static json_t *view_kernel(void) {
    AUTO_CLOSE int self = proc_open("self");
    CgroupPath cgroup;
    struct utsname names;
    uname(&names);
    return json_pack("{s:o, s:b, s:b, s:b, s:b, s:b, s:s?, s:b, s:b}", "release", json_text(names.release), "pss",
                     feature_is_there(FEATURE_PSS), "signal_masks", feature_is_there(FEATURE_SIGNAL_MASKS), "pidfd",
                     feature_is_there(FEATURE_PIDFD), "smaps_rollup", feature_is_there(FEATURE_SMAPS_ROLLUP),
                     "children", feature_is_there(FEATURE_CHILDREN), "cgroup",
                     cgroup_of_process(self, &cgroup) < 0 ? NULL
                     : cgroup.v1                          ? "v1"
                                                          : "v2",
                     "pid_namespace", path_pid_namespace() != 0, "wsl", strcasestr(names.release, "microsoft") != NULL);
}

json_t *machine_view(Guard *guard, const Caller *caller) {
    Pool *pool = guard->registry.pools;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    if (pool->users == 0)
        registry_refresh_pool(&guard->registry, pool);
    gpus_want(GPUS_FOR_A_LOOK_S);
    const Supply unknown = {NAN, NAN, NAN, NAN}, *supply = pool->readable ? &pool->supply : &unknown;
    json_t *view = json_pack(
        "{s:o, s:s, s:b, s:b, s:o, s:{s:o, s:o, s:o, s:o, s:o}, s:o}", "host", json_text(host), "version",
        PACKAGE_VERSION, "private", guard->private, "dry_run", guard->dry_run, "now_unix_s",
        json_figure(clock_unix_s()), "memory", "total_bytes", json_whole(supply->total), "available_bytes",
        json_whole(supply->available), "reserve_bytes", json_whole(pool->reserve), "swap_used_bytes",
        json_whole(supply->swap_used), "swap_free_bytes", json_whole(supply->swap_free), "kernel", view_kernel());
    add_gpus(view, gpus_helper());
    json_object_set_new(view, "history_unavailable", text_or_null(archive_trouble()));
    if (access_owns(caller, geteuid()))
        json_object_update_new(view,
                               json_pack("{s:o, s:o}", "config_error", text_or_null(guard->config->reload_error.text),
                                         "receivers", outbox_view(publish_outbox())));
    return view;
}

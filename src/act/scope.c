#include "act/scope.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-login.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/names.h"
#include "base/text.h"
#include "proc/cgroup.h"
#include "proc/roots.h"

#define MANAGER "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"
#define PATIENCE_S 10

#define AUTO_BUS CLEANUP(sd_bus_flush_close_unrefp)
#define AUTO_MESSAGE CLEANUP(sd_bus_message_unrefp)

static int cgroup_of_pid(pid_t pid, CgroupPath *ret) {
    AUTO_CLOSE int directory = proc_open("%d", pid);
    return cgroup_of_process(directory, ret);
}

/* A new scope is a sibling of our own unit at best, so whatever that unit limits or tracks would be escaped. */
static int check_may_leave(bool user_manager, Error *error) {
    static const char *const keepers[] = {"slurm", "docker",    "kubepods",   "libpod", "containerd",
                                          "crio-", "/lxc",      "machine-",   "pbs_",   "condor",
                                          "/lsf",  "apptainer", "singularity"};
    CgroupPath cgroup;
    if (sd_booted() <= 0)
        return error_set(error, -EOPNOTSUPP, "systemd is not running");
    if (cgroup_of_pid(getpid(), &cgroup) < 0 || cgroup.v1)
        return error_set(error, -EOPNOTSUPP, "this machine does not use cgroup v2");
    if (strstr(cgroup.path, "/" NAME_SCOPE_PREFIX))
        return error_set(error, -EBUSY, "it must stay in the cgroup of the job around it");
    bool kept = getenv("SLURM_JOB_ID") != NULL;
    for (size_t i = 0; i < COUNT_OF(keepers); i++)
        kept = kept || strstr(cgroup.path, keepers[i]);
    if (kept)
        return error_set(error, -EBUSY, "it must stay in its scheduler's or container's cgroup");

    char shared[64];
    snprintf(shared, sizeof shared, "/user-%u.slice", getuid());
    bool stays_in_slice = !user_manager || strstr(cgroup.path, "/user@");
    do {
        const char *name = strrchr(cgroup.path, '/'), *suffix = strrchr(name, '.');
        if (!name[1] || !strcmp(name, shared) || (stays_in_slice && suffix && !strcmp(suffix, ".slice")))
            break;
        AUTO_CLOSE int directory = cgroup_open(&cgroup);
        if (isfinite(cgroup_limit(directory, false)))
            return error_set(error, -EBUSY, "it must stay under the memory limit of %.200s", cgroup.path);
    } while (cgroup_to_parent(&cgroup));
    return 0;
}

static int connect_manager(const Scope *scope, sd_bus **ret, Error *error) {
    int r = scope->user_manager ? sd_bus_open_user(ret) : sd_bus_open_system(ret);
    if (r < 0)
        return error_set(error, r, "systemd's %s manager cannot be reached", scope->user_manager ? "user" : "system");
    return sd_bus_set_method_call_timeout(*ret, PATIENCE_S * UINT64_C(1000000));
}

/* Release it with free(). NULL if it cannot be read. */
static char *unit_property(sd_bus *bus, const char *unit, const char *interface, const char *name) {
    AUTO_FREE char *object = NULL;
    char *value = NULL;
    if (sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &object) >= 0)
        sd_bus_get_property_string(bus, "org.freedesktop.systemd1", object, interface, name, NULL, &value);
    return value;
}

/* cron and sshd have KillMode=process, so that what they have started outlives their restart. */
static bool ends_its_processes(sd_bus *bus, const char *unit) {
    const char *suffix = strrchr(unit, '.');
    bool is_service = suffix && strcmp(suffix, ".service") == 0;
    AUTO_FREE char *mode = is_service ? unit_property(bus, unit, "org.freedesktop.systemd1.Service", "KillMode") : NULL;
    return mode && (strcmp(mode, "control-group") == 0 || strcmp(mode, "mixed") == 0);
}

/* The scope stays in our slice, and is stopped with our service if the job would have been without it. */
static int append_place(sd_bus *bus, sd_bus_message *call, bool user_manager) {
    AUTO_FREE char *slice = NULL, *unit = NULL;
    int r = 0;
    if ((user_manager ? sd_pid_get_user_unit(0, &unit) : sd_pid_get_unit(0, &unit)) < 0)
        return 0;
    if ((user_manager ? sd_pid_get_user_slice(0, &slice) : sd_pid_get_slice(0, &slice)) >= 0)
        r = sd_bus_message_append(call, "(sv)", "Slice", "s", slice);
    if (r >= 0 && ends_its_processes(bus, unit))
        r = sd_bus_message_append(call, "(sv)", "PartOf", "as", 1, unit);
    return r;
}

static int start_unit(sd_bus *bus, const Scope *scope, pid_t pid, bool with_oom_policy, Error *error) {
    AUTO_MESSAGE sd_bus_message *call = NULL;
    CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
    int r = sd_bus_message_new_method_call(bus, &call, MANAGER, "StartTransientUnit");
    if (r >= 0)
        r = sd_bus_message_append(call, "ss", scope->unit, "fail");
    if (r >= 0)
        r = sd_bus_message_open_container(call, 'a', "(sv)");
    if (r >= 0)
        r = sd_bus_message_append(call, "(sv)(sv)(sv)(sv)", "Description", "s", "Job watched by leakbrake", "PIDs",
                                  "au", 1, (uint32_t)pid, "MemoryAccounting", "b", 1, "CollectMode", "s",
                                  "inactive-or-failed");
    if (r >= 0 && with_oom_policy) /* or one worker lost to the kernel would stop the whole job */
        r = sd_bus_message_append(call, "(sv)", "OOMPolicy", "s", "continue");
    if (r >= 0)
        r = append_place(bus, call, scope->user_manager);
    if (r >= 0)
        r = sd_bus_message_close_container(call);
    if (r >= 0)
        r = sd_bus_message_append(call, "a(sa(sv))", 0);
    if (r >= 0)
        r = sd_bus_call(bus, call, 0, &failure, NULL);
    return r < 0 ? error_set(error, r, "systemd refused a scope: %s", failure.message ?: strerror(-r)) : 0;
}

int scope_check(Error *error) {
    Scope scope = {.user_manager = geteuid() != 0};
    AUTO_BUS sd_bus *bus = NULL;
    int r = check_may_leave(scope.user_manager, error);
    return r < 0 ? r : connect_manager(&scope, &bus, error);
}

int scope_create(pid_t pid, Scope *ret, Error *error) {
    Scope scope = {.user_manager = geteuid() != 0};
    snprintf(scope.unit, sizeof scope.unit, NAME_SCOPE_PREFIX "%d-%lld.scope", pid, (long long)clock_unix_s());
    AUTO_BUS sd_bus *bus = NULL;
    int r = check_may_leave(scope.user_manager, error);
    if (r >= 0)
        r = connect_manager(&scope, &bus, error);
    if (r < 0)
        return r;
    r = start_unit(bus, &scope, pid, true, error);
    if (r < 0 && r != -ETIMEDOUT) /* older scopes have no such property */
        r = start_unit(bus, &scope, pid, false, error);
    if (r < 0)
        return r;

    /* The reply says only that the move is queued. */
    CgroupPath cgroup;
    for (double end_s = clock_now_s() + PATIENCE_S; clock_now_s() < end_s; clock_sleep(0.002)) {
        if (cgroup_of_pid(pid, &cgroup) >= 0 && strstr(cgroup.path, scope.unit)) {
            *ret = scope;
            return 0;
        }
        if (sd_bus_call_method(bus, MANAGER, "GetUnit", NULL, NULL, "s", scope.unit) < 0)
            break;
    }
    return error_set(error, -ETIMEDOUT, "systemd did not move it into its scope");
}

int scope_set_hard_limit(const Scope *scope, double bytes, Error *error) {
    AUTO_BUS sd_bus *bus = NULL;
    CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
    int r = connect_manager(scope, &bus, error);
    if (r < 0)
        return r;
    /* A direct write to the cgroup would be undone by the next daemon-reload. */
    uint64_t memory = isinf(bytes) ? UINT64_MAX : (uint64_t)bytes, swap = isinf(bytes) ? UINT64_MAX : 0;
    r = sd_bus_call_method(bus, MANAGER, "SetUnitProperties", &failure, NULL, "sba(sv)", scope->unit, 1, 2, "MemoryMax",
                           "t", memory, "MemorySwapMax", "t", swap);
    return r < 0 ? error_set(error, r, "systemd refused the hard limit: %s", failure.message ?: strerror(-r)) : 0;
}

static bool ask_for_cgroup(bool user_manager, const char *unit, const char *interface, Path *ret) {
    AUTO_BUS sd_bus *bus = NULL;
    Error ignored;
    if (connect_manager(&(Scope){.user_manager = user_manager}, &bus, &ignored) < 0)
        return false;
    AUTO_FREE char *cgroup = unit_property(bus, unit, interface, "ControlGroup");
    if (!cgroup)
        return false;
    *ret = path_format("%s", cgroup);
    return *cgroup != '\0';
}

int scope_find_unit(const char *name, Path *ret_cgroup, Error *error) {
    static const char *const endings[] = {".service", ".scope", ".slice"}, *const types[] = {"Service", "Scope",
                                                                                             "Slice"};
    int type = text_find(strrchr(name, '.') ?: "", endings, COUNT_OF(endings));
    Path unit = path_format("%s%s", name, type < 0 ? ".service" : ""),
         interface = path_format("org.freedesktop.systemd1.%s", types[type < 0 ? 0 : type]);
    if (sd_booted() <= 0)
        return error_set(error, -ENOENT, "--unit: systemd is not running");
    if ((geteuid() != 0 && ask_for_cgroup(true, unit.text, interface.text, ret_cgroup)) ||
        ask_for_cgroup(false, unit.text, interface.text, ret_cgroup))
        return 0;
    return error_set(error, -ENOENT, "--unit: %.200s is not running", unit.text);
}

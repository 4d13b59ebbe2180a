/* Says what can be read and done on this machine, and why not the rest. */
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "act/scope.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/locate.h"
#include "cli/output.h"
#include "cli/run/probe.h"
#include "notify/notice.h"
#include "notify/outbox.h"

#define GPU_PATIENCE_S 65.0
#define UNIFIED_ADVICE "it takes the machine's own memory, which --limit does not count, so give each job a --gpu-limit"

/* `limited` is a fallback or a thing that this machine does not have. Only `failed` needs mending. */
typedef enum Health { HEALTH_OK, HEALTH_LIMITED, HEALTH_FAILED } Health;

PRINTF_LIKE(4) static void note(json_t *checks, Health health, const char *subject, const char *format, ...) {
    static const char *const names[] = {"ok", "limited", "failed"};
    Text text;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.text, sizeof text.text, format, arguments);
    va_end(arguments);
    json_array_append_new(checks, json_pack("{s:o, s:s, s:o}", "subject", json_text(subject), "status", names[health],
                                            "detail", json_text(text.text)));
}

static void check_kernel(json_t *checks, const json_t *kernel) {
    static const struct {
        const char *key, *subject, *with, *without;
    } features[] = {
        {"pidfd", "signals", "through pidfds", "no pidfd: by PID, checked against /proc just before"},
        {"smaps_rollup", "shared pages", "counted exactly, from smaps_rollup",
         "no smaps_rollup: from smaps, which is slower"},
        {"children", "process trees", "from the kernel's lists of children",
         "no lists of children: from a scan of all processes"},
        {"pss", "forked pages", "divided among the processes that share them",
         "no true PSS, as under gVisor: pages that workers copy, and shared mappings, are not counted"},
        {"signal_masks", "handlers", "read from /proc",
         "not in /proc, as under gVisor: without the probe, the checkpoint signal comes only when the job is ended"},
    };
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        if (!json_object_get(kernel, features[i].key)) /* an older daemon */
            continue;
        bool has = json_get_flag(kernel, features[i].key);
        note(checks, has ? HEALTH_OK : HEALTH_LIMITED, features[i].subject, "%s",
             has ? features[i].with : features[i].without);
    }
    if (*json_get_text(kernel, "cgroup"))
        note(checks, HEALTH_OK, "cgroups", "%s; an enclosing limit is taken as the ceiling",
             json_get_text(kernel, "cgroup"));
    else
        note(checks, HEALTH_LIMITED, "cgroups", "none can be read, so the ceiling is the machine's");
}

static void check_gpu(json_t *checks, const json_t *gpu) {
    Path subject = path_format("GPU %s", json_get_text(gpu, "device"));
    const char *trouble = json_get_text(gpu, "unavailable"),
               *unavailable_reason = json_get_text(gpu, "processes_unavailable");
    Text text = {""};
    text_append(&text, "%s: ", json_string_value(json_object_get(gpu, "model")) ?: json_get_text(gpu, "driver"));
    bool is_unified = json_get_flag(gpu, "unified");
    if (*trouble)
        text_append(&text, "no free memory, because %s", trouble);
    else
        text_append(&text, "%s free of %s", output_size(gpu, "free_bytes").text, output_size(gpu, "total_bytes").text);
    if (json_get_number(gpu, "utilisation_ratio") >= 0)
        text_append(&text, ", %.0f%% busy", 100 * json_get_number(gpu, "utilisation_ratio"));
    if (*unavailable_reason && strcmp(unavailable_reason, trouble) != 0)
        text_append(&text, "; no memory by process, because %s", unavailable_reason);
    if (*unavailable_reason)
        text_append(&text, "; the frameworks' own counters stand in, under `leakbrake run`");
    if (is_unified)
        text_append(&text, "; " UNIFIED_ADVICE);
    note(checks,
         *trouble && *unavailable_reason                 ? HEALTH_FAILED
         : *trouble || *unavailable_reason || is_unified ? HEALTH_LIMITED
                                                         : HEALTH_OK,
         subject.text, "%s", text.text);
}

static void check_gpus(json_t *checks, const json_t *machine) {
    const json_t *gpus = json_object_get(machine, "gpus"), *kernel = json_object_get(machine, "kernel");
    const char *trouble = json_get_text(machine, "nvidia_unavailable");
    if (!*trouble && json_array_size(gpus) == 0)
        trouble = json_get_text(machine, "gpus_unavailable");
    if (*trouble)
        note(checks, text_starts_with(trouble, "no NVIDIA driver") ? HEALTH_LIMITED : HEALTH_FAILED, "NVIDIA", "%s",
             trouble);
    else if (json_get_flag(kernel, "wsl"))
        note(checks, HEALTH_LIMITED, "NVIDIA", "driver %s, under WSL, which gives no memory by process",
             json_get_text(machine, "nvidia_version"));
    else
        note(checks, HEALTH_OK, "NVIDIA", "driver %s%s", json_get_text(machine, "nvidia_version"),
             json_get_flag(kernel, "pid_namespace")
                 ? "; this is a PID namespace, where some drivers hide memory by process"
                 : "");
    if (json_get_flag(machine, "jetson") && json_array_size(gpus) == 0)
        note(checks, HEALTH_LIMITED, "Jetson's GPU", UNIFIED_ADVICE);
    for (size_t i = 0; i < json_array_size(gpus); i++)
        check_gpu(checks, json_array_get(gpus, i));
}

static void check_run(json_t *checks) {
    Error error;
    Path python_path;
    if (scope_check(&error) >= 0)
        note(checks, HEALTH_OK, "brakes",
             "`run` gives each job a systemd scope: the freezer, cgroup.kill and --hard-limit");
    else
        note(checks, HEALTH_LIMITED, "brakes", "signals; a job gets no cgroup of its own, because %s", error.text);
    if (probe_python_path(&python_path))
        note(checks, HEALTH_OK, "probe", "installed, so `run` can name the leaking line in Python");
    else
        note(checks, HEALTH_FAILED, "probe", "not installed beside this program, so no leaking line can be named");
}

static bool has_pending(const json_t *receivers) {
    for (size_t i = 0; i < json_array_size(receivers); i++)
        if (json_get_number(json_array_get(receivers, i), "pending") > 0)
            return true;
    return false;
}

static void check_receivers(json_t *checks, const json_t *receivers, const char *whose, bool were_tried) {
    size_t index;
    json_t *receiver;
    json_array_foreach (receivers, index, receiver) {
        const char *failure = json_get_number(receiver, "pending") > 0 && were_tried
                                  ? "it has not answered"
                                  : json_get_text(receiver, "last_failure");
        note(checks, *failure ? HEALTH_FAILED : HEALTH_OK, "notices", "%s %s: %s", whose,
             json_get_text(receiver, "label"),
             *failure     ? failure
             : were_tried ? "a test notice was delivered"
                          : "--test-notify tries it");
    }
}

static void check_own_receivers(json_t *checks, Arguments *arguments) {
    Error error;
    if (arguments_add_defaults(arguments, &error) < 0)
        note(checks, HEALTH_FAILED, "configuration", "%s", error.text);
    CLEANUP(outbox_finish) Outbox outbox = {0};
    outbox_set_receivers(&outbox, arguments->receivers);
    json_auto_t *notice = notice_for_test();
    if (arguments->test_notify)
        outbox_post(&outbox, notice);
    while (outbox_tend(&outbox))
        clock_sleep(0.01);
    json_auto_t *receivers = outbox_view(&outbox);
    check_receivers(checks, receivers, "your", arguments->test_notify);
}

static int read_machine(const Path *socket, bool awaits_notices, json_t **ret, Error *error) {
    for (double end_s = clock_now_s() + GPU_PATIENCE_S;; clock_sleep(0.02)) {
        int r = client_call(socket, "GET", "/api/v1/machine", NULL, ret, error);
        bool is_pending =
            json_get_flag(*ret, "gpus_pending") || (awaits_notices && has_pending(json_object_get(*ret, "receivers")));
        if (r < 0 || !is_pending || clock_now_s() > end_s)
            return r;
        json_decref(*ret);
        *ret = NULL;
    }
}

static void check_daemon(json_t *checks, bool tests_notices, json_t **ret_machine) {
    Path socket;
    Error error;
    int r = locate_daemon(START_ALWAYS, &socket, &error);
    bool were_tried =
        r >= 0 && tests_notices && client_call(&socket, "POST", "/api/v1/notify/test", NULL, NULL, &error) >= 0;
    if (r < 0 || read_machine(&socket, were_tried, ret_machine, &error) < 0) {
        note(checks, HEALTH_FAILED, "daemon", "%s", error.text);
        return;
    }
    const json_t *machine = *ret_machine, *memory = json_object_get(machine, "memory");
    note(checks, HEALTH_OK, "daemon", "%s, version %s, on %s%s",
         json_get_flag(machine, "private") ? "your private one" : "a shared one", json_get_text(machine, "version"),
         socket.text, json_get_flag(machine, "dry_run") ? ", as a dry run" : "");
    note(checks, json_get_number(memory, "total_bytes") > 0 ? HEALTH_OK : HEALTH_FAILED, "memory",
         "%s available of %s; the reserve is %s", output_size(memory, "available_bytes").text,
         output_size(memory, "total_bytes").text, output_size(memory, "reserve_bytes").text);
    if (*json_get_text(machine, "history_unavailable"))
        note(checks, HEALTH_FAILED, "history", "%s", json_get_text(machine, "history_unavailable"));
    if (*json_get_text(machine, "config_error"))
        note(checks, HEALTH_FAILED, "configuration", "the last reload was refused: %s",
             json_get_text(machine, "config_error"));
    check_receivers(checks, json_object_get(machine, "receivers"), "the daemon's", were_tried);
    check_kernel(checks, json_object_get(machine, "kernel"));
    check_gpus(checks, machine);
}

int command_doctor(Arguments *arguments, UNUSED Error *error) {
    json_auto_t *checks = json_array(), *machine = NULL;
    check_daemon(checks, arguments->test_notify, &machine);
    check_run(checks);
    check_own_receivers(checks, arguments);
    if (arguments->test_notify && !json_any_text_is(checks, "subject", "notices"))
        note(checks, HEALTH_FAILED, "notices",
             "there is no receiver to try; give --notify URL, or a [notify] section in the configuration");
    size_t index;
    json_t *check;
    if (arguments->json) {
        json_auto_t *report = json_pack("{s:O, s:O?}", "checks", checks, "machine", machine);
        output_json(stdout, report);
    } else {
        json_array_foreach (checks, index, check)
            printf("%-8s %-14s %s\n", json_get_text(check, "status"),
                   text_printable(json_get_text(check, "subject")).text,
                   text_printable(json_get_text(check, "detail")).text);
    }
    return json_any_text_is(checks, "status", "failed") ? EXIT_FAILURE : EXIT_SUCCESS;
}

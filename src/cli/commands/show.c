#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/cause.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/outcome.h"
#include "cli/output.h"

#define MAX_EVENTS_SHOWN 20
#define MAX_MEMBERS_SHOWN 8

PRINTF_LIKE(2) static void print_field(const char *title, const char *format, ...) {
    Text text;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.text, sizeof text.text, format, arguments);
    va_end(arguments);
    printf("%-13s%s\n", title, text_printable(text.text).text);
}

static void print_untitled(const char *line) {
    print_field("", "%s", line);
}

static void print_identity(const json_t *job) {
    bool finished = json_text_is(job, "state", "finished");
    print_field("job", "%s (%s)", json_get_text(job, "name"), json_get_text(job, "id"));
    print_field("state", "%s; started %s, %s %s", json_get_text(job, "state"),
                output_clock(json_get_number(job, "started_unix_s")).text,
                finished ? "watched for" : "watched so far for", output_duration(job, "elapsed_s").text);
    Text command = {""}, labels = {""};
    size_t index;
    const char *key;
    json_t *value;
    json_array_foreach (json_object_get(job, "command"), index, value)
        text_append(&command, "%s%s", index ? " " : "", json_string_value(value));
    print_field("command", "%s", command.text);
    json_object_foreach (json_object_get(job, "labels"), key, value)
        text_append(&labels, "%s%s=%s", labels.text[0] ? " " : "", key, json_string_value(value));
    if (*json_get_text(job, "cgroup"))
        print_field("cgroup", "%s", json_get_text(job, "cgroup"));
    if (json_get_number(job, "owner_uid") != geteuid())
        print_field("user", "%s (%.0f)", json_get_text(job, "user"), json_get_number(job, "owner_uid"));
    if (labels.text[0])
        print_field("labels", "%s", labels.text);
    if (*json_get_text(job, "parent_id"))
        print_field("inside", "%s", json_get_text(job, "parent_id"));
    if (json_get_number(job, "step") > 0)
        print_field("step", "%.0f", json_get_number(job, "step"));
}

static void append_figure(Text *text, const json_t *resource, const char *key) {
    double figure = json_get_number(resource, key);
    if (isnan(figure))
        return;
    text_append(text, "%s%s ", text->text[0] ? ", " : "", key);
    if (json_text_is(resource, "unit", "bytes"))
        text_append(text, "%s", size_phrase(figure).text);
    else
        text_append(text, "%.0f", figure);
}

static void print_resource(const json_t *resource, bool is_finished) {
    static const char *const figures[] = {"used", "peak", "limit", "ceiling"};
    Path title = path_format("%s", json_get_text(resource, "kind"));
    if (*json_get_text(resource, "device"))
        title = json_text_is(resource, "kind", "gpu") ? path_format("GPU %s", json_get_text(resource, "device"))
                                                      : (Path){"  tensors"};
    const char *kind = title.text;
    if (*json_get_text(resource, "unavailable")) {
        print_field(kind, "unavailable: %s", json_get_text(resource, "unavailable"));
        return;
    }
    Text text = {""};
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        append_figure(&text, resource, figures[i]);
    bool stands_in = json_text_is(resource, "kind", "gpu") && json_text_is(resource, "source", "framework");
    print_field(kind, "%s: %s%s",
                is_finished && json_text_is(resource, "verdict", "starting") ? "too short to judge"
                                                                             : json_get_text(resource, "verdict"),
                text.text, stands_in ? " (by the framework's count; see `leakbrake doctor`)" : "");
    bool grows = !isnan(json_get_number(resource, "rate_per_s"));
    if (grows)
        print_field("", "it %s", is_finished ? outcome_past_growth(resource).text : json_get_text(resource, "summary"));
    if (!is_finished && json_get_number(resource, "eta_steps") >= 2)
        print_field("", "about %.0f steps are left", json_get_number(resource, "eta_steps"));
    if (grows || strcmp(kind, "memory") == 0)
        print_field("", "evidence: %s", json_get_text(resource, "evidence"));
}

static void print_cause_line(const char *line) {
    static bool has_title;
    print_field(has_title ? "" : "cause", "%s", line);
    has_title = true;
}

static void print_brakes(const json_t *job) {
    const json_t *options = json_object_get(job, "options"), *brakes = json_object_get(job, "brakes");
    const json_t *scope = json_object_get(job, "scope");
    print_field("policy", "%son a leak: %s; at the limit: %s; grace %s",
                json_get_flag(options, "dry_run") ? "dry run; " : "", json_get_text(options, "on_leak"),
                json_get_text(options, "on_limit"), output_duration(options, "grace_s").text);
    if (*json_get_text(options, "checkpoint_signal") || json_get_flag(options, "checkpoint_command"))
        print_field("", "checkpoint by %s, %s before the end",
                    json_string_value(json_object_get(options, "checkpoint_signal")) ?: "command",
                    output_duration(options, "checkpoint_lead_s").text);
    if (json_text_is(brakes, "method", "cgroup"))
        print_field("brakes", "freezer and cgroup.kill%s, in %s",
                    json_get_flag(options, "hard_limit") ? ", with a hard limit" : "",
                    json_string_value(json_object_get(scope, "unit")) ?: "its cgroup");
    else if (*json_get_text(scope, "absence"))
        print_field("brakes", "signals (it has no cgroup of its own: %s)", json_get_text(scope, "absence"));
    else
        print_field("brakes", "signals");
    if (*json_get_text(brakes, "no_throttle_reason"))
        print_field("", "it is not throttled: %s", json_get_text(brakes, "no_throttle_reason"));
    if (json_text_is(brakes, "tracking", "best_effort"))
        print_field("",
                    "its processes are followed as best they can be: one that detaches between two looks is missed");
    if (json_get_number(brakes, "inexact_processes") > 0)
        print_field("", "the shared pages of %.0f of its processes cannot be read, and are estimated",
                    json_get_number(brakes, "inexact_processes"));
}

static void print_lists(const json_t *job) {
    size_t index;
    json_t *item, *events = json_object_get(job, "events");
    json_array_foreach (json_object_get(job, "ranks"), index, item)
        print_field(index ? "" : "ranks", "%9s  rank %.0f (PID %.0f)%s%s%s%s%s", output_size(item, "mem_bytes").text,
                    json_get_number(item, "rank"), json_get_number(item, "pid"),
                    json_get_number(item, "gpu_bytes") > 0 ? ", on GPUs " : "",
                    json_get_number(item, "gpu_bytes") > 0 ? output_size(item, "gpu_bytes").text : "",
                    json_get_number(item, "growth_bytes") > MIB ? ", has grown by " : "",
                    json_get_number(item, "growth_bytes") > MIB ? output_size(item, "growth_bytes").text : "",
                    json_get_number(item, "rank") == json_get_number(job, "leaking_rank")
                        ? ": this is the one that leaks"
                        : "");
    json_array_foreach (json_object_get(job, "members"), index, item)
        if (index < MAX_MEMBERS_SHOWN)
            print_field(index ? "" : "largest", "%9s  %s (PID %.0f)", output_size(item, "mem_bytes").text,
                        json_get_text(item, "name"), json_get_number(item, "pid"));
    size_t first = json_array_size(events) > MAX_EVENTS_SHOWN ? json_array_size(events) - MAX_EVENTS_SHOWN : 0;
    json_array_foreach (events, index, item)
        if (index >= first)
            print_field(index > first ? "" : "events", "%s  it %s",
                        output_clock(json_get_number(item, "at_unix_s")).text, json_get_text(item, "message"));
}

int command_show(Arguments *arguments, Error *error) {
    json_auto_t *job = NULL;
    int r = client_ask("GET", client_job_path(arguments->words[0], "").text, NULL, &job, error);
    if (r < 0)
        return r;
    if (arguments->json) {
        output_json(stdout, job);
        return EXIT_SUCCESS;
    }
    Text outcome = outcome_describe(job, true);
    if (outcome.text[0])
        print_field("outcome", "%s", outcome.text);
    outcome_print_lines(job, print_untitled);
    print_identity(job);
    size_t index;
    json_t *resource;
    json_array_foreach (json_object_get(job, "resources"), index, resource)
        print_resource(resource, json_text_is(job, "state", "finished"));
    if (json_is_object(json_object_get(job, "cause")))
        cause_print(json_object_get(job, "cause"), print_cause_line);
    print_brakes(job);
    print_lists(job);
    return EXIT_SUCCESS;
}

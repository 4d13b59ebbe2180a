#include "cli/run/summary.h"

#include <math.h>
#include <signal.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/cause.h"
#include "cli/client.h"
#include "cli/outcome.h"
#include "cli/output.h"
#include "record/post_mortem.h"
#include "record/sizing.h"

#define MAX_SITES 4

static void append_actions(Text *text, const json_t *job) {
    static const char *const kinds[] = {"throttle", "checkpoint", "interrupt", "pause", "terminate", "kill"};
    static const char *const done[] = {"throttled", "asked to checkpoint", "interrupted",
                                       "paused",    "terminated",          "killed"};
    unsigned seen = 0;
    size_t index;
    json_t *event;
    json_array_foreach (json_object_get(job, "events"), index, event) {
        int kind = text_find(json_get_text(event, "kind"), kinds, COUNT_OF(kinds));
        if (kind < 0 || seen >> kind & 1)
            continue;
        text_append(text, "%s%s",
                    seen                              ? ", then "
                    : json_get_flag(event, "dry_run") ? " It would have been "
                                                      : " It was ",
                    done[kind]);
        seen |= 1U << kind;
    }
    if (seen)
        text_append(text, ".");
}

static void append_gpu_peaks(Text *text, const json_t *job) {
    size_t index;
    json_t *resource;
    json_array_foreach (json_object_get(job, "resources"), index, resource)
        if (json_text_is(resource, "kind", "gpu") && json_get_number(resource, "peak") > 0)
            text_append(text, ", %s on GPU %s", output_size(resource, "peak").text, json_get_text(resource, "device"));
}

/* The answer of `size`. Only the daemon knows the earlier runs. */
static void print_advice(const AttemptResult *result) {
    CLEANUP(record_destroy) Record *record = post_mortem_complete(record_from_store(result->job));
    json_auto_t *size = NULL;
    Error ignored;
    if (record &&
        (result->was_lost || !record->outcome ||
         client_call(&result->socket, "GET", client_job_path(record->id, "/size").text, NULL, &size, &ignored) < 0))
        sizing_make(record, &(List){0}, (Horizon){NAN, NAN}, &size, &ignored);
    if (*json_get_text(size, "advice"))
        log_line("  %s", json_get_text(size, "advice"));
}

static void append_verdict(Text *text, const json_t *job) {
    if (json_text_is(job, "verdict", "starting"))
        text_append(text, " It was too short to judge.");
    else
        text_append(text, " It %s.", outcome_past_growth(job).text);
}

void summary_print(const AttemptResult *result) {
    const json_t *job = result->job;
    const char *name = json_get_text(job, "name");
    const json_t *outcome = json_object_get(job, "outcome");
    Text text = outcome_describe(job, false);
    if (!text.text[0]) /* the daemon did not hear of its exit, or some of it outlived SIGKILL */
        text_append(&text, "%s ran for %s", name, duration_phrase(result->seconds).text);
    log_start_line();
    log_line("%s.", text.text);
    if (*json_get_text(outcome, "detail"))
        outcome_print_lines(job, cause_line_to_log);
    text = (Text){""};
    if (json_get_number(job, "peak_bytes") > 0) {
        text_append(&text, " Its peak was %s", output_size(job, "peak_bytes").text);
        append_gpu_peaks(&text, job);
        text_append(&text, ".");
    }
    append_verdict(&text, job);
    append_actions(&text, job);
    log_line(" %s", text.text);
    print_advice(result);
    const json_t *cause = json_object_get(job, "cause");
    bool is_peak = !json_any_text_is(json_object_get(job, "events"), "kind", "cause"); /* as with --explain-peak */
    if (json_is_object(cause) && is_peak)
        cause_print(cause, cause_line_to_log);
    else if (json_is_object(cause) && json_any_text_is(json_object_get(job, "alerts"), "state", "ended"))
        cause_print_first_line(cause, cause_line_to_log); /* the alert may have scrolled away hours ago */
    if (json_text_is(outcome, "kind", "out_of_memory") || json_get_number(job, "exit_signal") == SIGKILL ||
        (*json_get_text(job, "ended_by") && !json_text_is(job, "ended_by", "request")) ||
        (json_text_is(outcome, "kind", "failure") &&
         json_any_text_is(json_object_get(job, "events"), "kind", "worker_died")))
        outcome_print_memory(job, MAX_SITES, cause_line_to_log);
    double left = json_get_number(job, "processes");
    if (left > 0 && !isnan(fmax(json_get_number(job, "exit_code"), json_get_number(job, "exit_signal"))))
        log_line("%s left %.0f process%s running, still watched as %s", name, left, left > 1 ? "es" : "",
                 json_get_text(job, "id"));
}

#include "cli/summary.h"

#include <math.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/cause.h"
#include "cli/output.h"

static void append_actions(Text *text, const json_t *job) {
    static const char *const kinds[] = {"throttle", "checkpoint", "pause", "terminate", "kill"};
    static const char *const done[] = {"throttled", "asked to checkpoint", "paused", "terminated", "killed"};
    unsigned seen = 0;
    size_t index;
    json_t *event;
    json_array_foreach (json_object_get(job, "events"), index, event) {
        int kind = text_find(json_get_text(event, "kind"), kinds, COUNT_OF(kinds));
        if (kind < 0 || seen >> kind & 1)
            continue;
        text_append(text, "%s%s",
                    seen                              ? ", "
                    : json_get_flag(event, "dry_run") ? "; it would have been "
                                                      : "; it was ",
                    done[kind]);
        seen |= 1U << kind;
    }
    if (!seen)
        text_append(text, "; no action was taken");
}

static void append_advice(Text *text, const json_t *job) {
    double peak = json_get_number(job, "peak_bytes");
    if (isnan(peak))
        return;
    Phrase limit = size_suggest_limit(peak);
    const json_t *memory = json_array_get(json_object_get(job, "resources"), 0);
    if (json_text_is(memory, "verdict", "leak"))
        text_append(text, " A leak outgrows any limit; to get this far again, use --limit %s.", limit.text);
    else if (*json_get_text(job, "ended_by") && !json_text_is(job, "ended_by", "request"))
        text_append(text, " Its full need is not known; if the growth is intended, try --limit %s or more.",
                    size_suggest_limit(1.5 * peak).text);
    else
        text_append(text, " Next time, --limit %s would suit it.", limit.text);
}

void summary_print(const Outcome *outcome) {
    const json_t *job = outcome->job;
    const char *name = json_get_text(job, "name");
    Text text = {""};
    text_append(&text, "%s %s after %s: peak %s, verdict %s", name, output_outcome(job).text,
                duration_phrase(outcome->seconds).text, output_size(job, "peak_bytes").text,
                json_get_text(job, "verdict"));
    append_actions(&text, job);
    text_append(&text, ".");
    append_advice(&text, job);
    log_line("%s", text.text);
    const json_t *cause = json_object_get(job, "cause");
    if (json_is_object(cause) &&
        !json_any_text_is(json_object_get(job, "events"), "kind", "cause")) /* as with --explain-peak */
        cause_print(cause, cause_line_to_log);
    double left = json_get_number(job, "processes");
    if (left > 0 && !isnan(fmax(json_get_number(job, "exit_code"), json_get_number(job, "exit_signal"))))
        log_line("%s left %.0f process%s running, still watched as %s", name, left, left > 1 ? "es" : "",
                 json_get_text(job, "id"));
}

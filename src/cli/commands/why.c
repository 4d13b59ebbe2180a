#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/breakdown.h"
#include "cli/cause.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/outcome.h"
#include "cli/output.h"
#include "cli/source.h"

/* A probe that has not begun by then is waiting for the GIL, and what was measured need not wait with it. */
#define PROBE_PATIENCE_S 0.7
#define MAX_SITES 6

static const char *why_no_cause(const json_t *job, bool was_asked) {
    if (text_starts_with(json_string_value(json_array_get(json_object_get(job, "probe_notes"), 0)) ?: "",
                         "the probe did not answer"))
        return "No cause is known.";
    if (json_get_number(job, "probes") > 0)
        return json_text_is(job, "state", "paused")
                   ? "Nothing was measured that grows, and a paused job cannot be searched; resume it and ask again."
                   : "Nothing in its Python was found to grow.";
    if (was_asked)
        return "The process that was asked ended before it could answer.";
    return json_get_flag(job, "probe_offered")
               ? "It has no probe, so no line can be named: that takes Python 3.9 or later, without -I, -E or -S, and "
                 "with PYTHONPATH and LEAKBRAKE_PROBE_SOCKET kept."
               : "It has no probe, so no line can be named. For that, start it with `leakbrake run`, without "
                 "--no-probe.";
}

static void print_verdict(const json_t *job) {
    printf("%s %s\n", text_printable(json_get_text(job, "name")).text, json_get_text(job, "summary"));
    printf("  evidence: %s\n", json_get_text(job, "evidence"));
}

static void print_ending(json_t *job) {
    const json_t *cause = json_object_get(job, "cause");
    json_decref(source_fill_in(job));
    printf("%s.\n", text_printable(outcome_describe(job, true).text).text);
    outcome_print_lines(job, cause_line_to_output);
    if (json_is_object(cause))
        cause_print(cause, cause_line_to_output);
    else if (json_text_is(job, "verdict", "leak") || json_text_is(job, "verdict", "runaway"))
        cause_line_to_output("It was growing, and no cause was found while it ran.");
    outcome_print_memory(job, MAX_SITES, output_line);
}

/* Where nothing grows, the question is usually what holds the memory. */
static void print_memory(const Follower *follower) {
    json_auto_t *top = NULL;
    Error ignored;
    Path path = client_job_path(json_get_text(follower->job, "id"), "/top");
    bool is_busy = json_array_size(json_object_get(follower->job, "probe_notes")) > 0;
    if (json_get_number(follower->job, "probes") > 0 && !json_is_object(json_object_get(follower->job, "cause")) &&
        client_call(&follower->socket, is_busy ? "GET" : "POST", path.text, NULL, &top, &ignored) >= 0 &&
        json_array_size(json_object_get(top, "sites")) > 0)
        breakdown_print(top, json_object_get(top, "source_lines"), MAX_SITES, output_line);
}

/* `printed` is the cause that has been printed already, or NULL. */
static void print_answer(const json_t *job, const json_t *printed, bool was_asked) {
    const json_t *cause = json_object_get(job, "cause");
    if (!printed)
        print_verdict(job);
    if (!json_is_object(cause))
        cause_line_to_output(why_no_cause(job, was_asked));
    else if (!printed || !json_text_is(cause, "summary", json_get_text(printed, "summary")))
        cause_print(cause, cause_line_to_output);
    else
        cause_line_to_output(json_get_flag(job, "probe_asked")
                                 ? "The job is busy. `leakbrake show` will have whatever more is found."
                                 : "The search found nothing more.");
    size_t index;
    const char *key;
    json_t *item;
    json_array_foreach (json_object_get(job, "probe_notes"), index, item)
        cause_line_to_output(json_string_value(item));
    json_object_foreach (json_object_get(job, "probe_counters"), key, item)
        printf("  %s: %.0f\n", text_printable(key).text, json_number_value(item));
}

/* What was measured comes first, while the probe looks for what holds it. */
static json_t *print_measured(const json_t *job) {
    json_t *cause = json_object_get(job, "cause");
    print_verdict(job);
    cause_print(cause, cause_line_to_output);
    puts("Searching the job for more...");
    fflush(stdout);
    return json_incref(cause);
}

int command_why(Arguments *arguments, Error *error) {
    CLEANUP(follower_finish) Follower follower = {0};
    int r = follower_start(&follower, "POST", client_job_path(arguments->words[0], "/why").text, error);
    if (r < 0)
        return r;
    bool was_asked = json_get_flag(follower.job, "probe_asked");
    json_auto_t *printed = NULL;
    for (double start_s = clock_now_s();
         json_get_flag(follower.job, "probe_asked") && !follower_is_done(&follower) && !follower.lost;) {
        const json_t *cause = json_object_get(follower.job, "cause");
        bool is_known = json_is_object(cause) && !json_get_flag(cause, "is_past"),
             is_searching = json_get_flag(follower.job, "probe_searching");
        bool may_give_up = is_known && json_is_false(json_object_get(follower.job, "probe_searching"));
        double left_s = start_s + PROBE_PATIENCE_S - clock_now_s();
        if (may_give_up && left_s <= 0)
            break;
        if (is_known && is_searching && !printed && !arguments->json)
            printed = print_measured(follower.job);
        follower_wait(&follower, NULL, 0, may_give_up ? left_s : INFINITY);
    }
    if (arguments->json) {
        output_json(stdout, follower.job);
    } else if (follower_state_is(&follower, "finished")) {
        print_ending(follower.job);
    } else {
        print_answer(follower.job, printed, was_asked);
        print_memory(&follower);
    }
    return EXIT_SUCCESS;
}

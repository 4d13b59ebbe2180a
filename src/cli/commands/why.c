#include <math.h>

#include "base/text.h"
#include "cli/cause.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/output.h"

static const char *why_no_cause(const json_t *job, bool was_asked) {
    if (json_text_is(job, "state", "finished"))
        return "No cause was found while it ran.";
    if (json_get_number(job, "probes") > 0)
        return json_text_is(job, "state", "paused") ? "A paused job cannot answer; resume it and ask again."
                                                    : "The probe found nothing in Python that grows.";
    if (was_asked)
        return "The process that was asked ended before it could answer.";
    return json_get_flag(job, "probe_offered")
               ? "It has no probe, so no line can be named: that takes Python 3.9 or later, without -I, -E or -S, and "
                 "with PYTHONPATH and LEAKBRAKE_PROBE_SOCKET kept."
               : "It has no probe, so no line can be named. For that, start it with `leakbrake run`, without "
                 "--no-probe.";
}

static void print_answer(const json_t *job, bool was_asked) {
    printf("%s %s\n", text_printable(json_get_text(job, "name")).text, json_get_text(job, "summary"));
    printf("  evidence: %s\n", json_get_text(job, "evidence"));
    const json_t *cause = json_object_get(job, "cause");
    if (json_is_object(cause))
        cause_print(cause, cause_line_to_output);
    else
        cause_line_to_output(why_no_cause(job, was_asked));
    size_t index;
    const char *key;
    json_t *item;
    json_array_foreach (json_object_get(job, "probe_notes"), index, item)
        cause_line_to_output(json_string_value(item));
    json_object_foreach (json_object_get(job, "probe_counters"), key, item)
        printf("  %s: %.0f\n", text_printable(key).text, json_number_value(item));
}

int command_why(Arguments *arguments, Error *error) {
    CLEANUP(follower_finish) Follower follower = {0};
    int r = follower_start(&follower, "POST", client_job_path(arguments->words[0], "/why").text, error);
    if (r < 0)
        return r;
    bool was_asked = json_get_flag(follower.job, "probe_asked");
    while (json_get_flag(follower.job, "probe_asked") && !follower_is_done(&follower) && !follower.lost)
        follower_wait(&follower, NULL, 0, INFINITY);
    if (arguments->json)
        output_json(stdout, follower.job);
    else
        print_answer(follower.job, was_asked);
    return EXIT_SUCCESS;
}

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/breakdown.h"
#include "cli/cause.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/inspect.h"
#include "cli/outcome.h"
#include "cli/output.h"
#include "cli/source.h"
#include "proc/process.h"

/* A probe that has not begun by then is waiting for the GIL, and what was measured need not wait with it. */
#define PROBE_PATIENCE_S 0.7
/* After `--attach` there is no second chance. */
#define ATTACHED_PATIENCE_S 5.0
#define MAX_SITES 6

typedef struct Why {
    Follower follower;
    Attachment attachment;
    bool is_unwatched; /* so the daemon is our own */
    Text seen;         /* what we saw while we waited, if we did */
    bool was_asked;
    json_t *printed; /* the cause that has been printed already, or NULL */
} Why;

static void why_finish(Why *why) {
    attach_finish(&why->attachment);
    follower_finish(&why->follower);
    json_decref(why->printed);
}

static Path explain_no_probe(const json_t *job) {
    if (*json_get_text(job, "no_recorder"))
        return path_format("No cause can be measured: %s.", json_get_text(job, "no_recorder"));
    if (json_get_flag(job, "is_native"))
        return (Path){"None of its processes has taken 1 MiB from malloc, so there is nothing to name."};
    if (json_is_false(json_object_get(job, "has_python")) && json_get_number(job, "elapsed_s") > 2)
        return (Path){"It has no Python. To have the function named that allocates, in C, C++ or Rust, start it with "
                      "`leakbrake run --native`."};
    return path_format("It has no probe, so no line can be named%s. `leakbrake why --attach %.0f` loads one into it as "
                       "it runs, and names the line and what holds the memory.",
                       json_get_flag(job, "probe_offered")
                           ? ": that takes Python 3.9 or later, without -I, -E or -S, and with PYTHONPATH and "
                             "LEAKBRAKE_PROBE_SOCKET kept"
                           : "",
                       json_get_number(job, "pid"));
}

static Path explain_no_cause(const json_t *job, bool was_asked) {
    if (text_starts_with(json_string_value(json_array_get(json_object_get(job, "probe_notes"), 0)) ?: "",
                         "the probe did not answer"))
        return (Path){"No cause is known."};
    if (!(json_get_number(job, "probes") > 0))
        return was_asked ? (Path){"The process that was asked ended before it could answer."} : explain_no_probe(job);
    if (json_text_is(job, "state", "paused"))
        return (Path){"Nothing was measured that grows, and a paused job cannot be searched; resume it and ask again."};
    return path_format("Nothing %s was found to grow.",
                       json_get_flag(job, "is_native") ? "that was recorded" : "in its Python");
}

static void print_verdict(const Why *why) {
    const json_t *job = why->follower.job;
    Text name = text_printable(json_get_text(job, "name"));
    bool is_judged = !json_text_is(job, "verdict", "starting") && !json_text_is(job, "verdict", "steady");
    if (is_judged || !why->is_unwatched || !why->seen.text[0]) {
        printf("%s %s\n", name.text, text_as_sentences(json_get_text(job, "summary")).text);
        if (!is_judged || !(json_get_number(job, "probes") > 0)) /* then nothing better follows */
            printf("  evidence: %s\n", json_get_text(job, "evidence"));
        return;
    }
    printf("%s %s, and holds %s\n", name.text, why->seen.text, output_size(job, "mem_bytes").text);
    printf("  That is too short a time for a verdict; `leakbrake watch %.0f` goes on watching.\n",
           json_get_number(job, "pid"));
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

/* Where nothing grows, the question is usually what holds the memory. After an attach it cannot be asked later. */
static void print_memory(const Why *why) {
    const Follower *follower = &why->follower;
    json_auto_t *top = NULL;
    Error ignored;
    Path path = client_job_path(json_get_text(follower->job, "id"), "/top");
    bool has_cause = json_is_object(json_object_get(follower->job, "cause")), is_attached = why->attachment.entered > 0;
    bool searches = !has_cause && json_array_size(json_object_get(follower->job, "probe_notes")) == 0;
    json_auto_t *lines = cause_source_lines(json_object_get(follower->job, "cause"));
    json_object_update(lines, json_object_get(follower->job, "source_lines"));
    if (json_get_number(follower->job, "probes") > 0 && (!has_cause || is_attached) &&
        client_call(&follower->socket, searches ? "POST" : "GET", path.text, NULL, &top, &ignored) >= 0 &&
        (is_attached || json_array_size(json_object_get(top, "sites")) > 0))
        breakdown_print(top, lines, MAX_SITES, output_line);
}

/* Only its counts have moved on. */
static bool says_the_same(const json_t *cause, const json_t *earlier) {
    static const char *const keys[] = {"kind", "locations", "holder", "advice"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!json_equal(json_object_get(cause, keys[i]), json_object_get(earlier, keys[i])))
            return false;
    return true;
}

static void print_answer(const Why *why) {
    const json_t *job = why->follower.job, *cause = json_object_get(job, "cause");
    if (!why->printed)
        print_verdict(why);
    if (!json_is_object(cause))
        cause_line_to_output(explain_no_cause(job, why->was_asked).text);
    else if (!why->printed || !says_the_same(cause, why->printed))
        cause_print(cause, cause_line_to_output);
    else
        cause_line_to_output(json_get_flag(job, "probe_asked") && !why->is_unwatched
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
static void print_measured(Why *why) {
    why->printed = json_incref(json_object_get(why->follower.job, "cause"));
    print_verdict(why);
    cause_print(why->printed, cause_line_to_output);
    puts("Searching the job for more...");
    fflush(stdout);
}

static void wait_for_answer(Why *why, bool prints) {
    Follower *follower = &why->follower;
    why->was_asked = json_get_flag(follower->job, "probe_asked");
    double end_s = clock_now_s() + (why->attachment.entered > 0 ? ATTACHED_PATIENCE_S : PROBE_PATIENCE_S);
    while (json_get_flag(follower->job, "probe_asked") && !follower_is_done(follower) && !follower->lost) {
        const json_t *cause = json_object_get(follower->job, "cause");
        bool is_known = json_is_object(cause) && !json_get_flag(cause, "is_past");
        bool may_give_up = is_known && json_is_false(json_object_get(follower->job, "probe_searching"));
        if (may_give_up && clock_now_s() >= end_s)
            break;
        if (is_known && json_get_flag(follower->job, "probe_searching") && !why->printed && prints)
            print_measured(why);
        follower_wait(follower, NULL, 0, may_give_up ? end_s - clock_now_s() : INFINITY);
    }
}

/* Returns an exit status other than 0 if it has said why it cannot go on. */
static int find_job(Why *why, const Arguments *arguments, Error *error) {
    Follower *follower = &why->follower;
    int64_t pid = 0;
    Error ignored;
    integer_parse(arguments->words[0], 1, INT32_MAX, &pid, &ignored);
    int r = follower_start(follower, "GET", client_job_path(arguments->words[0], "").text, error);
    why->is_unwatched = r == -ENOENT && pid > 0;
    if (r < 0 && !why->is_unwatched)
        return r;
    if (!why->is_unwatched &&
        (!arguments->attach || follower_is_done(follower) || json_get_number(follower->job, "probes") > 0))
        return EXIT_SUCCESS;
    pid = pid ?: (int64_t)json_get_number(follower->job, "pid");
    Path number = path_format("%lld", (long long)pid);
    char *as_root[5] = {"why"}, **word = as_root + 1; /* root's daemon may not know the job's name */
    if (arguments->attach)
        *word++ = "--attach";
    if (arguments->json)
        *word++ = "--json";
    *word = number.text;
    if (attach_is_for_root((pid_t)pid, as_root))
        return EXIT_FAILURE;
    if (why->is_unwatched && (r = inspect_register(follower, (pid_t)pid, error)) < 0)
        return r;
    if (arguments->attach && !attach_start(follower, (pid_t)pid, false, as_root, &why->attachment))
        return EXIT_FAILURE;
    why->seen = inspect_observe(follower, &why->attachment);
    return EXIT_SUCCESS;
}

int command_why(Arguments *arguments, Error *error) {
    CLEANUP(why_finish) Why why = {.attachment = ATTACHMENT_NONE};
    Follower *follower = &why.follower;
    int r = find_job(&why, arguments, error);
    if (r != EXIT_SUCCESS)
        return r;
    json_t *job;
    r = client_call(&follower->socket, "POST", client_job_path(json_get_text(follower->job, "id"), "/why").text, NULL,
                    &job, error);
    if (r < 0)
        return r;
    follower_update(follower, job);
    wait_for_answer(&why, !arguments->json);
    if (arguments->json) {
        output_json(stdout, follower->job);
    } else if (follower_state_is(follower, "finished")) {
        print_ending(follower->job);
    } else {
        print_answer(&why);
        print_memory(&why);
    }
    return EXIT_SUCCESS;
}

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/run/report.h"
#include "cli/run/summary.h"
#include "cli/run/surroundings.h"
#include "cli/saved_report.h"
#include "cli/verdict.h"

/* A job that is ended this soon, time after time, is not getting anywhere. */
#define SHORT_LIFE_S 10.0
#define MAX_SHORT_LIVES 5
#define FIRST_BACKOFF_S 0.25
#define USUAL_MARGIN 0.1

static bool was_ended_for_memory(const AttemptResult *result) {
    const char *ended_by = json_get_text(result->job, "ended_by");
    if (*ended_by)
        return strcmp(ended_by, "request") != 0 && strcmp(ended_by, "gpu_pause") != 0;
    return result->saving && result->status != 0; /* a handler that saves and then quits */
}

/* False if the user interrupts it. */
static bool back_off(Relay *relay, double seconds) {
    double end_s = clock_now_s() + seconds;
    do {
        poll(&(struct pollfd){.fd = relay->signals, .events = POLLIN}, 1, (int)(1000 * fmax(end_s - clock_now_s(), 0)));
        for (int signal; (signal = relay_next(relay, NULL, false));)
            if (signal_means_end(signal))
                return false;
    } while (clock_now_s() < end_s);
    return true;
}

static bool should_restart(const Arguments *arguments, Relay *relay, const AttemptResult *result, int64_t restarts,
                           int short_lives) {
    if (restarts == arguments->restarts || result->interrupted || !was_ended_for_memory(result))
        return false;
    const char *name = json_get_text(result->job, "name");
    if (json_get_number(result->job, "processes") > 0) {
        log_line("not restarting %s: some of its processes are still there", name);
        return false;
    }
    if (short_lives >= MAX_SHORT_LIVES) {
        log_line("not restarting %s: it lasted less than %.0f s, %d times in a row", name, SHORT_LIFE_S, short_lives);
        return false;
    }
    log_line("restarting %s (%lld of %lld)", name, (long long)restarts + 1, (long long)arguments->restarts);
    return back_off(relay, short_lives ? ldexp(FIRST_BACKOFF_S, short_lives) : 0);
}

int command_run(Arguments *arguments, Error *error) {
    CLEANUP(baseline_finish)
    Baseline baseline = {.margin = isnan(arguments->margin) ? USUAL_MARGIN : arguments->margin};
    if (arguments->baseline && saved_report_read(arguments->baseline, &baseline.record, error) < 0)
        return error_set(error, -EINVAL, "--baseline: %s", error->text);
    if (baseline.record && !(baseline.record->figures.peak_bytes > 0 && baseline.record->figures.resources.count > 0))
        return error_set(error, -EINVAL, "--baseline: the job in %.200s was never sampled", arguments->baseline);
    CLEANUP(relay_finish) Relay relay;
    int r = relay_init(&relay, error);
    Report report;
    if (r >= 0)
        r = report_open(&report, arguments->report, error);
    surroundings_label(arguments->settings);
    surroundings_check_command(arguments->words);
    AttemptResult result = {0};
    int short_lives = 0, verdict = EXIT_SUCCESS;
    bool is_judged = false;
    for (int64_t restarts = 0; r >= 0; restarts++) {
        json_decref(result.job);
        result = (AttemptResult){0};
        r = attempt_run(arguments, &relay, &report, restarts, &result, error);
        if (result.job && !arguments->json &&
            (!arguments->quiet || *json_get_text(result.job, "ended_by") ||
             json_text_is(json_object_get(result.job, "outcome"), "kind", "out_of_memory")))
            summary_print(&result);
        is_judged =
            r >= 0 && gate_is_set(&arguments->gate) && result.status == 0 && !*json_get_text(result.job, "ended_by");
        verdict = is_judged ? verdict_on_run(&arguments->gate, &baseline, &result) : EXIT_SUCCESS;
        if (result.job && arguments->json)
            output_json(stderr, result.job);
        json_object_update(arguments->settings, json_object_get(result.job, "settings")); /* as `set` left them */
        short_lives = result.seconds < SHORT_LIFE_S ? short_lives + 1 : 0;
        if (r < 0 || !should_restart(arguments, &relay, &result, restarts, short_lives))
            break;
    }
    json_auto_t *job = result.job;
    if (r < 0)
        return r;
    report_finish(&report, &result.socket, job);
    if (arguments->requeues > 0 && !result.interrupted && was_ended_for_memory(&result))
        surroundings_requeue(arguments->requeues);
    if (is_judged)
        return verdict;
    bool by_own_signal = result.interrupted && json_text_is(job, "ended_by", "request");
    if (*json_get_text(job, "ended_by") && output_exit_status(job) == EXIT_ENDED && !by_own_signal)
        return EXIT_ENDED;
    if (WIFEXITED(result.status))
        return WEXITSTATUS(result.status);
    /* A shell tells a death by SIGINT from an exit with 130: only the first ends its loop. */
    relay_finish(&relay);
    relay_suffer(WTERMSIG(result.status));
    return 128 + WTERMSIG(result.status);
}

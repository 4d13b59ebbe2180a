#include "cli/inspect.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/output.h"
#include "series/window_growth.h"

#define POLL_S 0.5
#define PROGRESS_S 5.0
/* An attach takes a little memory itself, before this. */
#define SETTLE_S 1.0
/* How long it is watched: when it is about to run out, when the daemon has raised an alarm, when its memory has grown,
 * when nothing has, and when it has fallen, as between teeth, or only a GPU's memory or its descriptors have grown. */
#define URGENT_S 3.0
#define ALARM_S 9.0
#define GROWN_S 15.0
#define STILL_S 25.0
#define LONGEST_S 60.0
#define URGENT_ETA_S 45.0
#define MIN_GROWN_BYTES MIB
#define MIN_FALL_SHARE 0.1
#define MIN_GROWN_DESCRIPTORS 3

int inspect_register(Follower *follower, pid_t pid, Error *error) {
    json_auto_t *body = json_pack("{s:i}", "pid", pid);
    int r = locate_own_daemon(&follower->socket, error);
    return r < 0 ? r : client_call(&follower->socket, "POST", "/api/v1/jobs", body, &follower->job, error);
}

typedef struct Seen {
    double seconds, host_bytes;
    bool has_other_growth;
} Seen;

static Seen look_at_series(const Follower *follower, double start_t) {
    json_auto_t *csv = NULL;
    Error ignored;
    client_call(&follower->socket, "GET", client_job_path(json_get_text(follower->job, "id"), "/series").text, NULL,
                &csv, &ignored);
    CLEANUP(series_finish) Series series = {0};
    CLEANUP(monitor_destroy) Monitor *names = monitor_create();
    series_from_csv(&series, names, json_string_value(csv) ?: "");
    Window window = window_of(&series, start_t, course_of(&series, 0).end_t);
    Seen seen = {window_seconds(&window), window_growth(&window, OF_HOST).amount,
                 window_growth(&window, OF_DESCRIPTORS).amount >= MIN_GROWN_DESCRIPTORS};
    for (int gpu = 0; gpu < MONITOR_MAX_GPUS; gpu++)
        seen.has_other_growth |= window_growth(&window, gpu).amount >= MIN_GROWN_BYTES;
    return seen;
}

static double seconds_needed(const json_t *job, const Seen *seen, bool has_fallen) {
    bool is_runaway = json_text_is(job, "verdict", "runaway");
    if (is_runaway || json_text_is(job, "verdict", "leak"))
        return is_runaway || json_get_number(job, "eta_s") < URGENT_ETA_S ? URGENT_S : ALARM_S;
    if (has_fallen)
        return LONGEST_S;
    if (seen->host_bytes >= MIN_GROWN_BYTES || json_text_is(job, "verdict", "growing"))
        return GROWN_S;
    return seen->has_other_growth ? LONGEST_S : STILL_S;
}

static Text describe(const Seen *seen) {
    Text text = {""};
    if (seen->host_bytes >= MIN_GROWN_BYTES)
        text_append(&text, "grew by %s in the %s that it was watched (%s/h)", size_phrase(seen->host_bytes).text,
                    duration_phrase(seen->seconds).text, size_phrase(seen->host_bytes / seen->seconds * 3600).text);
    else if (!isnan(seen->host_bytes))
        text_append(&text, "grew by less than %s in the %s that it was watched", size_phrase(MIN_GROWN_BYTES).text,
                    duration_phrase(seen->seconds).text);
    return text;
}

static void refresh(Follower *follower) {
    json_t *job;
    Error ignored;
    follower->gone = client_call(&follower->socket, "GET", client_job_path(json_get_text(follower->job, "id"), "").text,
                                 NULL, &job, &ignored) < 0;
    if (!follower->gone)
        follower_update(follower, job);
}

static double running_t(const json_t *job) {
    return json_get_number(job, "elapsed_s") - fmax(json_get_number(job, "held_s"), 0);
}

Text inspect_observe(Follower *follower, Attachment *attachment) {
    refresh(follower);
    double start_s = clock_now_s(), start_t = running_t(follower->job) + SETTLE_S, told_s = 0;
    Text name = text_printable(json_get_text(follower->job, "name"));
    if (attachment->entered > 0)
        log_line("entered %zu Python process%s of %s; watching where it allocates, for about %.0f s",
                 attachment->entered, attachment->entered > 1 ? "es" : "", name.text, GROWN_S);
    else
        log_line("watching %s from outside, for about %.0f s", name.text, GROWN_S);
    Seen seen = {.host_bytes = NAN};
    bool has_fallen = false;
    while (!follower_is_done(follower) && clock_now_s() - start_s < seconds_needed(follower->job, &seen, has_fallen)) {
        clock_sleep(POLL_S);
        attach_take_reports(attachment);
        refresh(follower);
        seen = look_at_series(follower, start_t);
        has_fallen |=
            seen.seconds >= ALARM_S && -seen.host_bytes > MIN_FALL_SHARE * json_get_number(follower->job, "peak_bytes");
        if (clock_now_s() - start_s - told_s >= PROGRESS_S && !follower_is_done(follower)) {
            told_s += PROGRESS_S;
            log_line("  %2.0f s: it holds %s", told_s, output_size(follower->job, "mem_bytes").text);
        }
    }
    return describe(&seen);
}

/* The commands that change a job, and `wait`, which `stop` shares its waiting with. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/output.h"

#define LOST_DAEMON_PATIENCE_S 60.0
/* `run` reports its command's status just after the daemon has seen the last process go. */
#define STATUS_PATIENCE_S 2.0

static int print_if_asked(const Arguments *arguments, const json_t *job, int r) {
    if (r >= 0 && arguments->json)
        output_json(stdout, job);
    return r < 0 ? r : EXIT_SUCCESS;
}

static int call(const Arguments *arguments, const char *method, const char *suffix, Error *error) {
    json_auto_t *job = NULL;
    int r = client_ask(method, client_job_path(arguments->words[0], suffix).text, NULL, &job, error);
    const json_t *events = json_object_get(job, "events"), *last = json_array_get(events, json_array_size(events) - 1);
    if (strcmp(suffix, "/pause") == 0 && strstr(json_get_text(last, "message"), "It is distributed"))
        log_line("%s", strstr(json_get_text(last, "message"), "It is distributed"));
    return print_if_asked(arguments, job, r);
}

int command_pause(Arguments *arguments, Error *error) {
    return call(arguments, "POST", "/pause", error);
}

int command_resume(Arguments *arguments, Error *error) {
    return call(arguments, "POST", "/resume", error);
}

int command_forget(Arguments *arguments, Error *error) {
    return call(arguments, "DELETE", "", error);
}

int command_set(Arguments *arguments, Error *error) {
    if (json_object_size(arguments->settings) == 0)
        return error_set(error, -EINVAL, "nothing to set; give an option, such as --limit 32G");
    if (arguments->checkpoint_command)
        return error_set(error, -EINVAL,
                         "--checkpoint-command can be given only to `run` and `watch`, which stay to run it");
    json_auto_t *job = NULL;
    int r = client_ask("PATCH", client_job_path(arguments->words[0], "").text, arguments->settings, &job, error);
    if (r >= 0 && json_get_flag(json_object_get(job, "options"), "hard_limit"))
        r = follow_hard_limit(job, error);
    return print_if_asked(arguments, job, r);
}

static int call_and_wait(Follower *follower, const Arguments *arguments, const char *method, const char *suffix,
                         Error *error) {
    double end_s = clock_now_s() + arguments->timeout_s;
    int r = follower_start(follower, method, client_job_path(arguments->words[0], suffix).text, error);
    if (r < 0)
        return r;
    while (!follower_is_done(follower)) {
        if (clock_now_s() >= end_s)
            return error_set(error, -ETIMEDOUT, "%s is still %s", json_get_text(follower->job, "id"),
                             json_get_text(follower->job, "state"));
        if (follower->lost && clock_now_s() - follower->lost_s > LOST_DAEMON_PATIENCE_S)
            return error_set(error, -ECONNRESET, "the daemon is gone");
        follower_wait(follower, NULL, 0, end_s - clock_now_s());
    }
    if (follower->gone)
        return error_set(error, -ENOENT, "%s is no longer watched", json_get_text(follower->job, "id"));
    if (!follower_state_is(follower, "finished"))
        return error_set(error, -EBUSY, "some of its processes outlived SIGKILL; `leakbrake show %s` names them",
                         json_get_text(follower->job, "id"));
    return 0;
}

int command_stop(Arguments *arguments, Error *error) {
    CLEANUP(follower_finish) Follower follower = {0};
    int r = call_and_wait(&follower, arguments, "POST", "/stop", error);
    return print_if_asked(arguments, follower.job, r);
}

static bool lacks_status(const json_t *job) {
    return json_text_is(job, "mode", "run") && isnan(json_get_number(job, "exit_code")) &&
           isnan(json_get_number(job, "exit_signal"));
}

static bool awaits_status(const json_t *job) {
    return lacks_status(job) && clock_unix_s() - json_get_number(job, "finished_unix_s") < STATUS_PATIENCE_S;
}

int command_wait(Arguments *arguments, Error *error) {
    CLEANUP(follower_finish) Follower follower = {0};
    int r = call_and_wait(&follower, arguments, "GET", "", error);
    for (json_t *job; r >= 0 && awaits_status(follower.job); clock_sleep(0.01)) {
        r = client_call(&follower.socket, "GET", client_job_path(json_get_text(follower.job, "id"), "").text, NULL,
                        &job, error);
        if (r >= 0)
            follower_update(&follower, job);
    }
    r = print_if_asked(arguments, follower.job, r);
    if (r >= 0 && lacks_status(follower.job) && output_exit_status(follower.job) == EXIT_SUCCESS)
        return error_set(error, -ENODATA,
                         "%s has finished, but its exit status is not known: nothing was left to report it",
                         json_get_text(follower.job, "id"));
    return r < 0 ? r : output_exit_status(follower.job);
}

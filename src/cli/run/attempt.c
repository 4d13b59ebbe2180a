#include "cli/run/attempt.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "act/scope.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/follow.h"
#include "cli/native/helper.h"
#include "cli/native/programs.h"
#include "cli/output.h"
#include "cli/run/probe.h"
#include "cli/run/surroundings.h"
#include "cli/run/termination.h"
#include "proc/process.h"
#include "record/naming.h"

/* Helpers such as Python's resource tracker leave just after their parent. */
#define DRAIN_S 0.5
#define LOST_DAEMON_PATIENCE_S 5.0
#define MAX_EXIT_REPORTS 6
/* A container may have a small share of a busy processor, and its daemon has only just been started. */
#define CONTAINER_REGISTRATION_S 60.0

typedef struct Attempt {
    const Arguments *arguments;
    Relay *relay;
    Report *report;
    Launch launch;
    Follower follower;
    AttemptResult result;
    Path python_path;   /* empty if the job gets no probe */
    Path preload;       /* empty without --native */
    char named_job[16]; /* the id that the keeper has been told */
    bool exited;
    bool impatient;     /* the user asked again after that */
    int stop_signal;    /* that the command is stopped by, or 0 */
    bool owes_terminal; /* a Ctrl-Z came while a throttle held the command, and its SIGCONT will discard that */
} Attempt;

bool signal_means_end(int signal) {
    struct sigaction action;
    bool hangs_up = signal == SIGHUP && sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
    return signal == SIGINT || signal == SIGTERM || signal == SIGQUIT || hangs_up;
}

static json_t *describe_scope(const Attempt *attempt) {
    Scope scope;
    Error absence;
    if (scope_create(attempt->launch.command, &scope, &absence) >= 0)
        return json_pack("{s:s, s:b}", "unit", scope.unit, "user_manager", scope.user_manager);
    if (attempt->arguments->options.hard_limit)
        log_line("there is no hard limit, because %s; --limit still holds", absence.text);
    return json_pack("{s:o}", "absence", json_text(absence.text));
}

static json_t *describe_run(const Attempt *attempt, int64_t restarts) {
    json_auto_t *words = json_array();
    for (char **word = attempt->arguments->words; *word; word++)
        json_array_append_new(words, json_text(*word));
    json_t *scope = describe_scope(attempt), *body = must(json_copy(attempt->arguments->settings));
    if (!json_object_get(scope, "unit"))
        json_object_del(body, "hard_limit");
    json_object_update_new(body, json_pack("{s:i, s:{s:i, s:o, s:o, s:I, s:b}}", "pid", attempt->launch.command, "run",
                                           "keeper_pid", attempt->launch.keeper, "command", naming_bound_command(words),
                                           "scope", scope, "restarts", (json_int_t)restarts, "probe",
                                           attempt->python_path.text[0]));
    AUTO_FREE char *directory = getcwd(NULL, 0);
    json_object_update_new(json_object_get(body, "run"),
                           json_pack("{s:o, s:o}", "directory", json_text(directory ?: ""), "allocation_bytes",
                                     json_whole(surroundings_allocation_bytes())));
    if (attempt->preload.text[0])
        json_object_update_new(json_object_get(body, "run"),
                               json_pack("{s:b, s:o}", "native", true, "no_recorder",
                                         json_text(program_check_command(attempt->arguments->words[0]).text)));
    return body;
}

/* A slow daemon must not take the job on after we have said that it runs unwatched. */
static int post_registration(const Follower *follower, json_t **ret_job, Error *error) {
    double timeout_s = path_pid_namespace() ? CONTAINER_REGISTRATION_S : CLIENT_TIMEOUT_S;
    json_auto_t *body = must(json_deep_copy(follower->registration));
    json_object_set_new(json_object_get(body, "run"), "expires_unix_s", json_real(clock_unix_s() + timeout_s));
    return client_call_within(timeout_s, &follower->socket, "POST", "/api/v1/jobs", body, ret_job, error);
}

static void register_job(Attempt *attempt, int64_t restarts) {
    Follower *follower = &attempt->follower;
    json_t *job = NULL;
    Error error;
    int r = -ECONNRESET;
    /* An idle private daemon may leave between our finding it and our call. */
    for (int tries = 0; r == -ECONNRESET && tries < 2 && !(tries && path_is_listening(follower->socket.text));
         tries++) {
        r = locate_daemon(START_ALWAYS, &follower->socket, &error);
        if (r >= 0 && !follower->registration)
            follower->registration = describe_run(attempt, restarts);
        if (r >= 0)
            r = post_registration(follower, &job, &error);
    }
    if (r < 0)
        log_line("running the command unwatched, with no limit: %s", error.text);
    else
        follower_update(follower, job);
}

/* A job that is registered again with a new daemon has a new id. */
static void name_job_to_helpers(Attempt *attempt) {
    const char *id = json_get_text(attempt->follower.job, "id");
    if (attempt->exited || strcmp(id, attempt->named_job) == 0)
        return;
    snprintf(attempt->named_job, sizeof attempt->named_job, "%s", id);
    launch_name_job(&attempt->launch, &attempt->follower.socket, id);
    if (attempt->preload.text[0])
        symbols_helper_start(&attempt->follower.socket, attempt->follower.job);
}

static void announce(const json_t *job) {
    bool limited = !isnan(json_get_number(job, "limit_bytes"));
    const char *gpu_limit = json_get_text(json_object_get(job, "settings"), "gpu_limit");
    log_line("watching %s as %s, %s%s%s%s%s%s%s", json_get_text(job, "name"), json_get_text(job, "id"),
             limited ? "limit " : "no limit", limited ? output_size(job, "limit_bytes").text : "",
             *gpu_limit ? ", GPU limit " : "", gpu_limit,
             json_get_flag(json_object_get(job, "options"), "dry_run") ? ", dry run" : "",
             *json_get_text(job, "url") ? ", " : "", json_get_text(job, "url"));
}

static int start_command(Attempt *attempt, int64_t restarts) {
    const Follower *follower = &attempt->follower;
    Path count = path_format("LEAKBRAKE_RESTARTS=%lld", (long long)restarts);
    Path id = path_format("LEAKBRAKE_JOB=%s", json_get_text(follower->job, "id"));
    Path steps = path_format("LEAKBRAKE_STEP_SOCKET=%s" STEP_SOCKET_SUFFIX, follower->socket.text);
    Path probe = path_format("LEAKBRAKE_PROBE_SOCKET=%s" PROBE_SOCKET_SUFFIX, follower->socket.text);
    Path library = path_format("LEAKBRAKE_LIBRARY=%s", probe_library(PROBE_RECORDER).text);
    bool records = !json_get_flag(json_object_get(follower->job, "options"), "no_recorder");
    bool preloads = records && attempt->preload.text[0];
    /* AddressSanitizer stops a program in which it is not the first library. */
    Path sanitizer = path_format("ASAN_OPTIONS=verify_asan_link_order=0:%s", getenv("ASAN_OPTIONS") ?: "");
    Path large_requests = termination_variable(follower->job);
    /* The list ends at the first NULL. */
    const char *variables[] = {count.text,
                               follower->job ? id.text : NULL,
                               steps.text,
                               attempt->python_path.text[0] ? probe.text : NULL,
                               attempt->python_path.text,
                               library.text,
                               records ? "LEAKBRAKE_RECORDER=1" : "LEAKBRAKE_RECORDER=0",
                               attempt->arguments->explain_peak ? "LEAKBRAKE_EXPLAIN_PEAK=1" : "",
                               large_requests.text,
                               preloads ? "LEAKBRAKE_NATIVE=1" : NULL,
                               attempt->preload.text,
                               sanitizer.text,
                               NULL};
    return launch_release(&attempt->launch, variables);
}

static void take_status(Attempt *attempt, int status) {
    attempt->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
    if (WIFCONTINUED(status) && attempt->owes_terminal)
        kill(0, SIGTSTP);
    attempt->owes_terminal = attempt->owes_terminal && attempt->stop_signal == SIGSTOP;
    if (WIFEXITED(status) || WIFSIGNALED(status)) {
        attempt->exited = true;
        attempt->result.status = status;
    }
}

static void read_reports(Attempt *attempt) {
    Launch *launch = &attempt->launch;
    int status;
    ssize_t length = -1;
    bool has_report = false;
    while (launch->reports >= 0 && (length = recv(launch->reports, &status, sizeof status, MSG_DONTWAIT)) > 0) {
        take_status(attempt, status);
        has_report = true;
    }
    if (length == 0) {
        file_close(&launch->reports);
        waitpid(launch->keeper, NULL, 0);
    }
    /* If somebody killed the keeper, the command is our own child now. */
    pid_t pid = launch->reports < 0 && !attempt->exited ? waitpid(launch->command, &status, WNOHANG | WUNTRACED) : 0;
    if (pid != 0)
        take_status(attempt, pid > 0 ? status : W_EXITCODE(0, SIGKILL));

    /* The shell sees only us, so we stop when the terminal stops the command. A SIGSTOP may be a throttle's. */
    ProcessStat stat;
    if ((has_report || pid > 0) && attempt->stop_signal && attempt->stop_signal != SIGSTOP &&
        (process_peek(launch->command, &stat) < 0 || stat.state == 'T'))
        relay_suffer(attempt->stop_signal);
}

static bool was_saving(const json_t *job) {
    double grace_s = json_get_number(json_object_get(job, "options"), "grace_s");
    size_t index;
    json_t *event;
    json_array_foreach (json_object_get(job, "events"), index, event)
        if (json_text_is(event, "kind", "checkpoint") && !json_get_flag(event, "dry_run") &&
            clock_unix_s() - json_get_number(event, "at_unix_s") < grace_s)
            return true;
    return false;
}

static void take_signals(Attempt *attempt) {
    Follower *follower = &attempt->follower;
    for (int signal; (signal = relay_next(attempt->relay, attempt->exited ? NULL : &attempt->launch,
                                          follower_state_is(follower, "paused")));) {
        bool paused = follower_state_is(follower, "paused");
        /* A job may take a Ctrl-C and go on, as a debugger does. */
        bool is_last_word = signal == SIGTERM || paused || attempt->exited || follower_state_is(follower, "ending") ||
                            was_saving(follower->job);
        attempt->result.interrupted = attempt->result.interrupted || (signal_means_end(signal) && is_last_word);
        attempt->impatient = attempt->impatient || (signal_means_end(signal) && attempt->exited);
        if (signal == SIGTSTP && paused)
            relay_suffer(signal);
        else if (signal == SIGTSTP)
            attempt->owes_terminal = attempt->stop_signal == SIGSTOP;
        /* A paused job cannot act on a Ctrl-C until it is thawed. */
        if (paused && signal_means_end(signal) &&
            follower_post(follower, "/stop", json_pack("{s:b}", "signalled", true)) < 0)
            launch_signal(&attempt->launch, SIGCONT);
    }
}

/* As PID 1 of a container, we inherit every orphan in it. The children that we started are reaped where that is. */
static void reap_inherited_children(const Attempt *attempt) {
    for (siginfo_t child = {0}; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid;
         child.si_pid = 0) {
        pid_t pid = child.si_pid;
        bool is_ours =
            pid == attempt->launch.keeper || pid == attempt->launch.command || pid == attempt->follower.checkpoint_pid;
        for (size_t i = 0; i < attempt->follower.outbox.count; i++)
            is_ours = is_ours || pid == attempt->follower.outbox.routes[i].sender;
        if (is_ours)
            return;
        waitpid(pid, NULL, 0);
        attempt->relay->sigcheck_pid = pid == attempt->relay->sigcheck_pid ? 0 : attempt->relay->sigcheck_pid;
    }
}

static void wait_once(Attempt *attempt, double seconds) {
    int fds[] = {attempt->relay->signals, attempt->launch.reports};
    follower_wait(&attempt->follower, fds, attempt->launch.reports >= 0 ? 2 : 1, seconds);
    read_reports(attempt);
    name_job_to_helpers(attempt);
    take_signals(attempt);
    reap_inherited_children(attempt);
    attempt->result.was_lost =
        attempt->result.was_lost || attempt->follower.gone ||
        (attempt->follower.lost && clock_now_s() - attempt->follower.lost_s > LOST_DAEMON_PATIENCE_S);
    if (attempt->follower.lost || attempt->exited)
        return;
    report_refresh(attempt->report, &attempt->follower.socket, attempt->follower.job);
    termination_write(attempt->follower.job);
}

/* The answer says whether the daemon ended the job. Where it may have, a slow one is worth waiting for. */
static void report_exit(Attempt *attempt) {
    Follower *follower = &attempt->follower;
    int status = attempt->result.status, signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    bool may_be_its_doing = signal == SIGTERM || signal == SIGKILL ||
                            json_any_text_is(json_object_get(follower->job, "alerts"), "state", "open");
    for (int tries = 1;; tries++) {
        if (follower_post(follower, "/exited", launch_describe_exit(status)) != -ECONNRESET || follower->lost)
            return;
        take_signals(attempt);
        if (!may_be_its_doing || attempt->result.interrupted || tries == MAX_EXIT_REPORTS)
            break;
        if (tries == 1)
            log_line("the daemon is slow to answer; waiting to learn whether it ended the job");
    }
    log_line("the daemon did not answer, so its last word on %s is not known", json_get_text(follower->job, "name"));
}

static void see_out(Attempt *attempt) {
    Follower *follower = &attempt->follower;
    for (double end_s = clock_now_s() + DRAIN_S; attempt->launch.reports >= 0 && clock_now_s() < end_s;)
        wait_once(attempt, end_s - clock_now_s());
    if (attempt->exited)
        report_exit(attempt);
    /* When `run` says that the job was ended, none of its processes is left. */
    while (follower_state_is(follower, "ending") && !attempt->impatient && !follower_is_done(follower) &&
           !(follower->lost && clock_now_s() - follower->lost_s > LOST_DAEMON_PATIENCE_S))
        wait_once(attempt, 1);
    attempt->result.saving = was_saving(follower->job);
    for (double end_s = clock_now_s() + attempt->arguments->options.policy.grace_s;
         follower->checkpoint_pid && clock_now_s() < end_s;)
        wait_once(attempt, 1);
    follower_end_checkpoint(follower);
}

static void abandon(Attempt *attempt, int failure) {
    const char *program = attempt->arguments->words[0];
    Error ignored;
    if (attempt->follower.job)
        client_call(&attempt->follower.socket, "DELETE",
                    client_job_path(json_get_text(attempt->follower.job, "id"), "").text, NULL, NULL, &ignored);
    bool after_limit = size_unit_bytes(program) > 0;
    log_line("cannot run '%s': %s%s", program, strerror(failure),
             after_limit ? "; is it the unit of a size? Write 16G" : "");
    termination_clear();
    waitpid(attempt->launch.keeper, NULL, 0);
    attempt->result.status = W_EXITCODE(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, 0);
}

static void accompany(Attempt *attempt, int64_t restarts) {
    /* With no restart to come, our copies would only keep the command's pipes from ending. */
    if (restarts == attempt->arguments->restarts) {
        file_silence(STDIN_FILENO);
        file_silence(STDOUT_FILENO);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    double start_s = clock_now_s();
    /* A command that is stuck in the kernel may never exit. */
    while (!attempt->exited && !(json_get_number(attempt->follower.job, "survivors") > 0))
        wait_once(attempt, INFINITY);
    attempt->result.seconds = clock_now_s() - start_s;
    see_out(attempt);

    termination_write(attempt->follower.job);
    attempt->result.job = json_incref(attempt->follower.job);
    attempt->result.socket = attempt->follower.socket;
}

int attempt_run(const Arguments *arguments, Relay *relay, Report *report, int64_t restarts, AttemptResult *ret,
                Error *error) {
    Attempt attempt = {.arguments = arguments,
                       .relay = relay,
                       .report = report,
                       .follower = {.prints = true, .checkpoint_command = arguments->checkpoint_command}};
    outbox_set_receivers(&attempt.follower.outbox, arguments->receivers);
    if (arguments->no_probe) /* an enclosing job may have set it */
        unsetenv("LEAKBRAKE_PROBE_SOCKET");
    int r = launch_prepare(arguments->words, &relay->inheritance, &attempt.launch, error);
    if (r < 0) {
        follower_finish(&attempt.follower);
        return r;
    }
    if (!arguments->no_probe && !probe_python_path(&attempt.python_path) && restarts == 0)
        log_line("the probe cannot be loaded, so no leaking line can be named: it is not installed, or PYTHONPATH is "
                 "over 4000 bytes");
    if (arguments->native && !probe_preload(&attempt.preload) && restarts == 0)
        log_line("--native has no effect: " PROBE_SHIM " is not installed, or its path has a space or a colon in it");
    register_job(&attempt, restarts);
    name_job_to_helpers(&attempt);
    if (attempt.follower.job && !arguments->quiet)
        announce(attempt.follower.job);
    termination_write(attempt.follower.job);
    int failure = start_command(&attempt, restarts);
    if (failure)
        abandon(&attempt, failure);
    else
        accompany(&attempt, restarts);
    follower_finish(&attempt.follower);
    launch_finish(&attempt.launch);
    *ret = attempt.result;
    return 0;
}

#include "cli/follow.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "act/scope.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/cause.h"
#include "cli/source.h"
#include "notify/notice.h"

#define LONG_POLL_S 60.0
#define CHECKPOINT_POLL_S 0.05
#define MAX_FDS 4
#define LAST_NOTICE_S 2.0

int follower_start(Follower *follower, const char *method, const char *path, Error *error) {
    int r = locate_daemon(START_FOR_HISTORY, &follower->socket, error);
    return r < 0 ? r : client_call(&follower->socket, method, path, NULL, &follower->job, error);
}

/* In a container or an allocation, lb-deliver dies with us, and would take the last notice with it. */
static void finish_outbox(Outbox *outbox) {
    double end_s = clock_now_s() + (path_pid_namespace() || getenv("SLURM_JOB_ID") ? LAST_NOTICE_S : 0);
    while (outbox_tend(outbox) && clock_now_s() < end_s)
        clock_sleep(0.01);
    outbox_finish(outbox);
}

void follower_finish(Follower *follower) {
    finish_outbox(&follower->outbox);
    json_decref(follower->told);
    json_decref(follower->sent_lines);
    transfer_finish(&follower->transfer);
    json_decref(follower->job);
    json_decref(follower->registration);
    follower->job = follower->registration = follower->told = follower->sent_lines = NULL;
}

bool follower_state_is(const Follower *follower, const char *state) {
    return !follower->gone && json_text_is(follower->job, "state", state);
}

bool follower_is_done(const Follower *follower) {
    return !follower->job || follower->gone || follower_state_is(follower, "finished") ||
           json_get_number(follower->job, "survivors") > 0;
}

static double hard_limit_of(const json_t *job) {
    double limit = json_get_number(job, "limit_bytes");
    return json_get_flag(json_object_get(job, "options"), "hard_limit") && limit > 0 ? LADDER_OVERDRAFT * limit
                                                                                     : INFINITY;
}

int follow_hard_limit(const json_t *job, Error *error) {
    const json_t *view = json_object_get(job, "scope");
    Scope scope = {.user_manager = json_get_flag(view, "user_manager")};
    snprintf(scope.unit, sizeof scope.unit, "%s", json_get_text(view, "unit"));
    /* Another user's manager is out of reach; the owner's own `run` will follow the change. */
    if (!scope.unit[0] || json_get_number(job, "owner_uid") != geteuid())
        return 0;
    return scope_set_hard_limit(&scope, hard_limit_of(job), error);
}

static void print_events(Follower *follower) {
    static const char *const routine[] = {"checkpointed", "set"};
    size_t index;
    json_t *event;
    json_array_foreach (json_object_get(follower->job, "events"), index, event) {
        if (json_get_number(event, "number") <= follower->printed_events)
            continue;
        follower->printed_events = json_get_number(event, "number");
        if (!follower->prints || json_text_is(event, "reason", "recovered") ||
            text_find(json_get_text(event, "kind"), routine, COUNT_OF(routine)) >= 0)
            continue;
        const json_t *cause = json_object_get(event, "cause");
        log_start_line();
        log_line("%s %s", json_get_text(follower->job, "name"),
                 cause ? "has been looked into:" : text_as_sentences(json_get_text(event, "message")).text);
        if (cause)
            cause_print(cause, cause_line_to_log);
    }
}

static void start_checkpoint(Follower *follower) {
    pid_t pid = fork();
    if (pid < 0)
        log_line("the checkpoint command cannot be started: %s", strerror(errno));
    follower->checkpoint_pid = pid < 0 ? 0 : pid;
    if (pid != 0)
        return;
    sigset_t none;
    setpgid(0, 0);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    file_silence(STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO); /* standard output is the job's alone */
    file_close_from(STDERR_FILENO + 1, -1);
    setenv("LEAKBRAKE_JOB", json_get_text(follower->job, "id"), 1);
    setenv("LEAKBRAKE_PID", path_format("%.0f", json_get_number(follower->job, "pid")).text, 1);
    execl("/bin/sh", "sh", "-c", follower->checkpoint_command, NULL);
    _exit(EXIT_NOT_FOUND);
}

static void send_notices(Follower *follower) {
    if (follower->outbox.count == 0)
        return;
    json_auto_t *notices = json_array();
    follower->told = follower->told ?: json_object();
    CLEANUP(alerts_destroy) List alerts = alerts_from_json(json_object_get(follower->job, "alerts"));
    notices_collect(notices, follower->told, &alerts, json_get_text(follower->job, "user"));
    for (size_t i = 0; i < json_array_size(notices); i++)
        outbox_post(&follower->outbox, json_array_get(notices, i));
}

/* As soon as a line is named, since its file may be edited while the job runs. Each is sent once. */
static void send_source_lines(Follower *follower) {
    json_auto_t *lines = source_fill_in(follower->job);
    follower->sent_lines = follower->sent_lines ?: json_object();
    size_t count = json_object_size(follower->sent_lines);
    json_object_update(follower->sent_lines, lines);
    Error ignored;
    if (json_object_size(follower->sent_lines) > count)
        client_call(&follower->socket, "POST",
                    client_job_path(json_get_text(follower->job, "id"), "/source_lines").text, lines, NULL, &ignored);
}

void follower_update(Follower *follower, json_t *job) {
    json_auto_t *before = follower->job;
    follower->job = job;
    Error error;
    if (hard_limit_of(job) != hard_limit_of(before) && follower->registration && !follower_is_done(follower) &&
        follow_hard_limit(job, &error) < 0)
        log_line("%s", error.text);
    double checkpoints = json_get_number(job, "checkpoints");
    if (checkpoints > follower->checkpoints && follower->checkpoint_command && !follower->checkpoint_pid)
        start_checkpoint(follower);
    follower->checkpoints = checkpoints;
    print_events(follower);
    send_notices(follower);
    if (follower->prints)
        send_source_lines(follower);
}

int follower_post(Follower *follower, const char *suffix, json_t *body) {
    json_auto_t *owned = body;
    json_t *job;
    Error error;
    if (!follower->job || follower->gone)
        return -ENOENT;
    transfer_finish(&follower->transfer); /* its answer would be older than this one's */
    int r = client_call(&follower->socket, "POST", client_job_path(json_get_text(follower->job, "id"), suffix).text,
                        owned, &job, &error);
    if (r >= 0)
        follower_update(follower, job);
    return r;
}

static void reap_checkpoint(Follower *follower) {
    int status = 0;
    if (!follower->checkpoint_pid || waitpid(follower->checkpoint_pid, &status, WNOHANG) == 0)
        return;
    follower->checkpoint_pid = 0;
    int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    follower_post(follower, "/checkpointed", json_pack("{s:i}", "exit_code", code));
}

void follower_end_checkpoint(Follower *follower) {
    if (!follower->checkpoint_pid)
        return;
    log_line("the checkpoint command has outlasted the job by its grace, and is killed");
    kill(-follower->checkpoint_pid, SIGKILL);
    waitpid(follower->checkpoint_pid, NULL, 0);
    follower->checkpoint_pid = 0;
}

static void note_loss(Follower *follower, const Error *error) {
    double now_s = clock_now_s();
    if (!follower->lost) {
        follower->lost_s = now_s;
        if (follower->prints)
            log_line("%s; the job is not watched until it is back", error->text);
    }
    follower->lost = true;
    follower->retry_s = now_s + clamp((now_s - follower->lost_s) / 2, 0.2, 30);
    Error ignored;
    if (!path_is_listening(follower->socket.text))
        locate_revive(&follower->socket, &ignored);
}

static int register_again(Follower *follower, json_t **ret_job, Error *error) {
    json_object_update(follower->registration, json_object_get(follower->job, "settings")); /* as `set` left them */
    int r = client_call(&follower->socket, "POST", "/api/v1/jobs", follower->registration, ret_job, error);
    if (r >= 0)
        follower->printed_events = follower->checkpoints = 0;
    return r;
}

static void take_answer(Follower *follower, int r, Error *error) {
    json_t *job = r > 0 ? json_loads(follower->transfer.text, 0, NULL) : NULL;
    transfer_finish(&follower->transfer);
    bool was_paused = follower_state_is(follower, "paused");
    bool unknown_to_new_daemon = r == -ENOENT && follower->lost && follower->registration;
    if (unknown_to_new_daemon)
        r = register_again(follower, &job, error);
    if (r == -ECONNRESET) {
        note_loss(follower, error);
        return;
    }
    if (follower->prints && (follower->lost || !job))
        log_line("%s is %s %s", json_get_text(follower->job, "name"),
                 job ? "watched again, as" : "no longer watched as", json_get_text(job ?: follower->job, "id"));
    follower->lost = false;
    follower->gone = !job;
    json_t *alerts = job ? NULL : json_object_get(follower->job, "alerts");
    for (size_t i = 0; i < json_array_size(alerts); i++) /* nobody else will close them */
        if (json_text_is(json_array_get(alerts, i), "state", "open"))
            json_object_set_new(json_array_get(alerts, i), "state", json_string("ended"));
    send_notices(follower);
    if (job)
        follower_update(follower, job);
    if (unknown_to_new_daemon && was_paused) /* so that `resume` has something to undo */
        follower_post(follower, "/pause", NULL);
}

void follower_wait(Follower *follower, const int *fds, size_t fd_count, double seconds) {
    if (follower->checkpoint_pid)
        seconds = fmin(seconds, CHECKPOINT_POLL_S);
    if (outbox_tend(&follower->outbox))
        seconds = fmin(seconds, OUTBOX_POLL_S);
    double retry_in_s = follower->lost && !follower->transfer.multi ? follower->retry_s - clock_now_s() : 0;
    if (follower_is_done(follower) || retry_in_s > 0) {
        struct pollfd polls[MAX_FDS];
        for (size_t i = 0; i < fd_count; i++)
            polls[i] = (struct pollfd){.fd = fds[i], .events = POLLIN};
        poll(polls, fd_count, (int)ceil(1000 * clamp(seconds, 0, retry_in_s > 0 ? retry_in_s : LONG_POLL_S)));
    } else {
        Path query = path_format("?after=%.0f", follower->lost ? 0 : json_get_number(follower->job, "revision"));
        if (!follower->transfer.multi)
            transfer_start(&follower->transfer, &follower->socket, "GET",
                           client_job_path(json_get_text(follower->job, "id"), query.text).text, NULL, LONG_POLL_S);
        Error error;
        int r = transfer_wait(&follower->transfer, fds, fd_count, seconds, &error);
        if (r != 0)
            take_answer(follower, r, &error);
    }
    reap_checkpoint(follower);
}

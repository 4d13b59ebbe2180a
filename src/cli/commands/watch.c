#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "act/scope.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/names.h"
#include "cli/attach/attach.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/output.h"
#include "cli/run/surroundings.h"

#define LOST_DAEMON_PATIENCE_S 3600.0

/* The daemon never runs a user's command or calls their webhook, so a process of ours stays behind to do it. */
static _Noreturn void stand_by(const Path *socket, json_t *job, const Arguments *arguments) {
    Follower follower = {.socket = *socket,
                         .prints = arguments->tell,
                         .printed_events = (double)json_array_size(json_object_get(job, "events")),
                         .checkpoint_command = arguments->checkpoint_command};
    prctl(PR_SET_NAME, NAME_FOLLOWER);
    outbox_set_receivers(&follower.outbox, arguments->receivers);
    follower_update(&follower, json_incref(job));
    while (!follower_is_done(&follower) && !(follower.lost && clock_now_s() - follower.lost_s > LOST_DAEMON_PATIENCE_S))
        follower_wait(&follower, NULL, 0, INFINITY);
    while (outbox_tend(&follower.outbox))
        clock_sleep(OUTBOX_POLL_S);
    _exit(0);
}

static int name_target(const Arguments *arguments, Error *error) {
    if (arguments->word_count + (arguments->unit != NULL) + (arguments->cgroup != NULL) != 1)
        return error_set(error, -EINVAL, "give one thing to watch: a PID, --unit NAME or --cgroup PATH");
    Path cgroup = path_format("%s", arguments->cgroup ?: "");
    if (arguments->unit && scope_find_unit(arguments->unit, &cgroup, error) < 0)
        return -ENOENT;
    if (cgroup.text[0])
        return json_object_set_new(arguments->settings, "cgroup", json_text(cgroup.text));
    int64_t pid;
    if (integer_parse(arguments->words[0], 1, INT32_MAX, &pid, error) < 0)
        return error_set(error, -EINVAL, "'%.60s' is not a PID; to start a command, use `leakbrake run`",
                         arguments->words[0]);
    return json_object_set_new(arguments->settings, "pid", json_integer(pid));
}

/* For `--attach`: the job that is already watching that very process, or NULL. */
static json_t *find_watched(const Path *socket, double pid) {
    json_auto_t *job = NULL;
    Error ignored;
    client_call(socket, "GET", client_job_path(path_format("%.0f", pid).text, "").text, NULL, &job, &ignored);
    bool is_it = json_get_number(job, "pid") == pid && json_text_is(job, "mode", "watch") &&
                 !json_text_is(job, "state", "finished");
    if (is_it)
        log_line("%s is already watched as %s, and keeps its options", json_get_text(job, "name"),
                 json_get_text(job, "id"));
    return is_it ? json_incref(job) : NULL;
}

/* A new job is forgotten if that fails, since the next step may be to register it again as root. */
static bool attach(const Path *socket, json_t *job, bool is_new, const Arguments *arguments) {
    Attachment attachment;
    Error ignored;
    if (json_get_number(job, "probes") > 0 ||
        attach_start(&(Follower){.socket = *socket, .job = job}, (pid_t)json_get_number(job, "pid"), true,
                     arguments->typed, &attachment))
        return true;
    if (is_new)
        client_call(socket, "DELETE", client_job_path(json_get_text(job, "id"), "").text, NULL, NULL, &ignored);
    return false;
}

int command_watch(Arguments *arguments, Error *error) {
    Path socket;
    json_auto_t *job = NULL;
    surroundings_label(arguments->settings);
    int r = name_target(arguments, error);
    double pid = arguments->attach ? json_get_number(arguments->settings, "pid") : NAN;
    if (r >= 0 && pid > 0 && attach_is_for_root((pid_t)pid, arguments->typed))
        return EXIT_FAILURE;
    if (r >= 0)
        r = locate_daemon(START_ALWAYS, &socket, error);
    job = r >= 0 && pid > 0 ? find_watched(&socket, pid) : NULL;
    bool is_new = !job;
    if (r >= 0 && is_new)
        r = client_call(&socket, "POST", "/api/v1/jobs", arguments->settings, &job, error);
    if (r < 0)
        return r;
    if (arguments->attach && !attach(&socket, job, is_new, arguments))
        return EXIT_FAILURE;

    size_t index;
    json_t *event;
    json_array_foreach (json_object_get(job, "events"), index, event)
        log_line("%s %s", json_get_text(job, "name"), json_get_text(event, "message"));
    AUTO_CLOSE int terminal = arguments->tell ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3) : -1;
    r = arguments->tell || arguments->checkpoint_command || json_array_size(arguments->receivers) > 0 ? detach(terminal)
                                                                                                      : 1;
    if (r == 0 && terminal >= 0) {
        signal(SIGPIPE, SIG_IGN);
        dup2(terminal, STDERR_FILENO);
    }
    if (r == 0)
        stand_by(&socket, job, arguments);
    if (r < 0)
        log_line("nothing will run the checkpoint command or send notices: %s", strerror(-r));
    if (arguments->json)
        output_json(stdout, job);
    else
        puts(json_get_text(job, "id"));
    return EXIT_SUCCESS;
}

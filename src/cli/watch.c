#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/follow.h"
#include "cli/output.h"

#define LOST_DAEMON_PATIENCE_S 3600.0

/* The daemon never runs a user's command, so a process of ours stays behind to do it. */
static _Noreturn void stand_by(const Path *socket, json_t *job, const char *checkpoint_command) {
    Follower follower = {.socket = *socket, .checkpoint_command = checkpoint_command};
    follower_update(&follower, job);
    while (!follower_is_done(&follower) && !(follower.lost && clock_now_s() - follower.lost_s > LOST_DAEMON_PATIENCE_S))
        follower_wait(&follower, NULL, 0, INFINITY);
    _exit(0);
}

int command_watch(Arguments *arguments, Error *error) {
    int64_t pid;
    if (integer_parse(arguments->words[0], 1, INT32_MAX, &pid, error) < 0)
        return error_set(error, -EINVAL, "'%.60s' is not a PID; to start a command, use `leakbrake run`",
                         arguments->words[0]);
    json_object_set_new(arguments->settings, "pid", json_integer(pid));
    Path socket;
    json_auto_t *job = NULL;
    int r = locate_daemon(START_ALWAYS, &socket, error);
    if (r >= 0)
        r = client_call(&socket, "POST", "/api/v1/jobs", arguments->settings, &job, error);
    if (r < 0)
        return r;
    r = arguments->checkpoint_command ? detach(-1) : 1;
    if (r == 0)
        stand_by(&socket, job, arguments->checkpoint_command);
    if (r < 0)
        log_line("nothing will run the checkpoint command: %s", strerror(-r));
    if (arguments->json)
        output_json(stdout, job);
    else
        puts(json_get_text(job, "id"));
    return EXIT_SUCCESS;
}

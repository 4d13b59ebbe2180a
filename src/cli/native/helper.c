#include "cli/native/helper.h"

#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/names.h"
#include "cli/follow.h"
#include "cli/native/programs.h"
#include "cli/native/resolve.h"
#include "cli/run/launch.h"

#define LOOKUP_PATIENCE_S 120
#define STACKS_PER_CALL 16
#define CHECK_INTERVAL_S 2.0
#define LOST_DAEMON_PATIENCE_S 600.0
/* A smaller process is not worth a warning. */
#define MIN_PROCESS_BYTES (8 * MIB)

static Path symbols_path(const Follower *follower) {
    return client_job_path(json_get_text(follower->job, "id"), "/symbols");
}

static void post(const Follower *follower, const char *key, json_t *value) {
    json_auto_t *body = json_pack("{s:O}", key, value);
    Error ignored;
    client_call(&follower->socket, "POST", symbols_path(follower).text, body, NULL, &ignored);
}

/* Without `resolver`, each gets no frames, so that it is not asked for again. */
static void answer(const Follower *follower, const json_t *stacks, Resolver *resolver) {
    json_auto_t *frames = json_object();
    for (size_t i = 0; i < json_array_size(stacks); i++) {
        const char *stack = json_string_value(json_array_get(stacks, i)) ?: "";
        json_object_set_new(frames, stack, resolver ? resolve_stack(resolver, stack) : json_array());
        if (json_object_size(frames) < STACKS_PER_CALL && i + 1 < json_array_size(stacks))
            continue;
        post(follower, "frames", frames);
        json_object_clear(frames);
    }
}

/* In a child, which gives back all that large debug information takes, and which a damaged file may crash. */
static void look_up_stacks(const Follower *follower) {
    json_auto_t *unknown = NULL;
    Error ignored;
    client_call(&follower->socket, "GET", symbols_path(follower).text, NULL, &unknown, &ignored);
    const json_t *stacks = json_object_get(unknown, "stacks");
    pid_t child = json_array_size(stacks) > 0 ? fork() : -1;
    if (child == 0) {
        alarm(LOOKUP_PATIENCE_S);
        Resolver resolver = {.main_pid = (pid_t)json_get_number(follower->job, "pid")};
        answer(follower, stacks, &resolver);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child > 0 && waitpid(child, &status, 0) > 0 && status != 0)
        answer(follower, stacks, NULL);
}

static void check_members(const Follower *follower) {
    json_auto_t *job = NULL;
    Error ignored;
    client_call(&follower->socket, "GET", client_job_path(json_get_text(follower->job, "id"), "").text, NULL, &job,
                &ignored);
    size_t index;
    json_t *member;
    json_array_foreach (json_object_get(job, "members"), index, member) {
        if (!(json_get_number(member, "mem_bytes") >= MIN_PROCESS_BYTES))
            continue;
        json_auto_t *reason =
            json_text(program_check_process((pid_t)json_get_number(member, "pid"), json_get_text(member, "name")).text);
        if (json_string_length(reason) > 0)
            post(follower, "no_recorder", reason);
    }
}

void symbols_helper_start(const Path *socket, json_t *job) {
    if (detach(-1) != 0)
        return;
    launch_become_helper(NAME_SYMBOLS, -1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        file_silence(fd);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    unsetenv("DEBUGINFOD_URLS"); /* nothing is fetched unasked */
    Follower follower = {.socket = *socket, .job = json_incref(job)};
    double checked_s = clock_now_s(), revision = 0;
    while (!follower_is_done(&follower) &&
           !(follower.lost && clock_now_s() - follower.lost_s > LOST_DAEMON_PATIENCE_S)) {
        follower_wait(&follower, NULL, 0, CHECK_INTERVAL_S);
        if (json_get_number(follower.job, "revision") != revision)
            look_up_stacks(&follower);
        revision = json_get_number(follower.job, "revision");
        if (clock_now_s() - checked_s >= CHECK_INTERVAL_S && !*json_get_text(follower.job, "no_recorder")) {
            checked_s = clock_now_s();
            check_members(&follower);
        }
    }
    _exit(EXIT_SUCCESS);
}

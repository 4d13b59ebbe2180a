#include <errno.h>

#include "cli/client.h"
#include "cli/commands.h"

int command_step(Arguments *arguments, Error *error) {
    json_auto_t *body = json_object();
    int64_t step;
    if (arguments->word_count > 0) {
        if (integer_parse(arguments->words[0], 0, JOB_LAST_STEP, &step, error) < 0)
            return -EINVAL;
        json_object_set_new(body, "step", json_integer(step));
    }
    Path socket, path = arguments->job ? client_job_path(arguments->job, "/step") : path_format("/api/v1/step");
    int r = locate_daemon(START_NEVER, &socket, error);
    if (r >= 0)
        r = client_call(&socket, "POST", path.text, body, NULL, error);
    /* A script that counts its steps must work unwatched too, under `set -e`. */
    return r < 0 && arguments->job ? r : EXIT_SUCCESS;
}

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/breakdown.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/outcome.h"
#include "cli/output.h"
#include "cli/source.h"

#define REFRESH_S 2.0
/* Of a screen, for what is not a site. */
#define OTHER_ROWS 6

static int fetch(const char *reference, const char *at, bool searches, json_t **ret_job, json_t **ret_top,
                 Error *error) {
    int r = client_ask("GET", client_job_path(reference, "").text, NULL, ret_job, error);
    if (r < 0)
        return r;
    json_decref(source_fill_in(*ret_job));
    Path path = client_job_path(json_get_text(*ret_job, "id"), path_format("/top?at=%s", at ?: "").text);
    return client_ask(searches ? "POST" : "GET", path.text, NULL, ret_top, error);
}

static void print_top(const json_t *job, const json_t *top, size_t max_sites) {
    Text title = outcome_describe(job, true);
    if (!title.text[0])
        text_append(&title, "%s %s", json_get_text(job, "name"), text_as_sentences(json_get_text(job, "summary")).text);
    else
        text_append(&title, ".");
    output_line(title.text);
    breakdown_print(top, json_object_get(job, "source_lines"), max_sites, output_line);
}

/* The terminal is left as it was after each frame, so a Ctrl-C needs no handler. Long lines are cut, not wrapped. */
static void print_frame(const Arguments *arguments, const json_t *job, json_t *top) {
    struct winsize screen = {0};
    bool redraws = !arguments->json && ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0;
    fputs(redraws ? "\033[H\033[J\033[?7l" : "", stdout);
    if (arguments->json)
        json_dumpf(top, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_DIGITS);
    else
        print_top(job, top, screen.ws_row > 2 * OTHER_ROWS ? (screen.ws_row - OTHER_ROWS) / 2U : SIZE_MAX - 1);
    fputs(redraws ? "\033[?7h" : "\n", stdout);
    fflush(stdout);
}

/* Only the first answer searches the job. It stops with the job's end. */
static int keep_showing(const Arguments *arguments, Error *error) {
    const char *at = arguments->at && strcasecmp(arguments->at, "now") != 0 ? arguments->at : NULL;
    Path reference = path_format("%s", arguments->words[0]);
    for (bool is_first = true; !ferror(stdout); is_first = false, clock_sleep(REFRESH_S)) {
        json_auto_t *job = NULL, *top = NULL;
        int r = fetch(reference.text, at, is_first, &job, &top, error);
        if (r < 0)
            return r;
        reference = path_format("%s", json_get_text(job, "id"));
        print_frame(arguments, job, top);
        if (json_text_is(job, "state", "finished"))
            break;
    }
    return EXIT_SUCCESS;
}

int command_top(Arguments *arguments, Error *error) {
    if (arguments->live)
        return keep_showing(arguments, error);
    json_auto_t *job = NULL, *top = NULL;
    int r = fetch(arguments->words[0], arguments->at, true, &job, &top, error);
    if (r >= 0 && arguments->json)
        output_json(stdout, top);
    else if (r >= 0)
        print_top(job, top, SIZE_MAX - 1);
    return r;
}

#include "cli/run/termination.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/termination_message.h"
#include "cli/cause.h"
#include "cli/outcome.h"
#include "cli/output.h"

#define MAX_SITES 4
/* A request is large if it is this share of the ceiling. */
#define LARGE_SHARE 0.05
#define MIN_LARGE_BYTES (16 * MIB)

static char message[TERMINATION_MAX_BYTES];

/* A `run` inside another leaves the message to that one. */
static const char *message_path(void) {
    const char *path = getenv("LEAKBRAKE_TERMINATION_LOG")
                           ?: getenv("KUBERNETES_SERVICE_HOST") ? "/dev/termination-log"
                                                                : "";
    return *path && !getenv("LEAKBRAKE_JOB") ? path : NULL;
}

static double ceiling_of(const json_t *job) {
    return json_get_number(json_array_get(json_object_get(job, "resources"), 0), "ceiling");
}

Path termination_variable(const json_t *job) {
    double bytes = fmax(LARGE_SHARE * ceiling_of(job), MIN_LARGE_BYTES);
    return message_path() ? path_format(TERMINATION_VARIABLE "=%.0f:%s", bytes, message_path()) : (Path){""};
}

static void add_line(const char *line) {
    size_t length = strlen(message);
    Text text = text_printable(line);
    if (length + strlen(text.text) + 2 < TERMINATION_MAX_BYTES - TERMINATION_MAX_REQUEST_BYTES)
        snprintf(message + length, sizeof message - length, "%s\n", text.text);
}

static void compose(const json_t *job) {
    Text outcome = outcome_describe(job, false);
    const json_t *cause = json_object_get(job, "cause");
    strcpy(message, TERMINATION_START);
    if (outcome.text[0]) {
        add_line(path_format("%s. Its peak was %s.", outcome.text, output_size(job, "peak_bytes").text).text);
        outcome_print_lines(job, add_line);
    } else {
        add_line(path_format("%s was last seen at %s, with %s, and was killed together with leakbrake.",
                             json_get_text(job, "name"), output_clock(clock_unix_s()).text,
                             output_size(job, "mem_bytes").text)
                     .text);
        if (json_text_is(job, "verdict", "leak") || json_text_is(job, "verdict", "runaway"))
            add_line(path_format("Then: it %s.", json_get_text(job, "summary")).text);
    }
    if (json_text_is(json_object_get(job, "outcome"), "kind", "success"))
        return;
    if (json_is_object(cause))
        cause_print(cause, add_line);
    outcome_print_memory(job, MAX_SITES, add_line);
}

void termination_write(const json_t *job) {
    AUTO_CLOSE int fd = job && message_path() ? open(message_path(), O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    compose(job);
    char old[TERMINATION_MAX_BYTES + 1] = "";
    if (read(fd, old, TERMINATION_MAX_BYTES) > 0 && !text_starts_with(old, TERMINATION_START))
        return;
    const char *request = strstr(old, "\n" TERMINATION_REQUEST);
    const json_t *outcome = json_object_get(job, "outcome");
    size_t length = strlen(message);
    if (request && (!json_is_object(outcome) || json_text_is(outcome, "kind", "out_of_memory")))
        snprintf(message + length, sizeof message - length, "%s", request + 1);
    if (pwrite(fd, message, strlen(message), 0) > 0)
        (void)!ftruncate(fd, (off_t)strlen(message));
}

void termination_clear(void) {
    if (message_path())
        (void)!truncate(message_path(), 0);
}

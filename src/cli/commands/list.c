#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/selection.h"
#include "cli/trials.h"

#define REFRESH_S 1.0

/* Columns that only some lists need. */
typedef struct Layout {
    bool has_gpus, has_users, has_finished;
    int trial_width; /* 0 if no two jobs of one name differ */
    const char *line_end;
} Layout;

/* The name comes last, so that no name can push the figures out of their columns. */
static void print_row(const Layout *layout, const char *const cells[static 12]) {
    printf("%-10s  %-*s  %-8s  %9s  %9s  %9s  ", cells[0], layout->has_finished ? 13 : 9, cells[1], cells[2], cells[3],
           cells[4], cells[5]);
    if (layout->has_gpus)
        printf("%9s  ", cells[6]);
    printf("%11s  ", cells[7]);
    if (layout->has_finished)
        printf("%-16s  ", cells[10]);
    if (layout->has_users)
        printf("%-10s  ", text_printable(cells[8]).text);
    if (layout->trial_width > 0)
        printf("%-*s  ", layout->trial_width, cells[11]);
    printf("%s%s", text_printable(cells[9]).text, layout->line_end);
}

/* One word, so that the columns can be split at spaces. */
static const char *state_of(const json_t *job) {
    static const char *const kinds[] = {"success", "failure", "signal", "out_of_memory", "ended", "unknown"};
    static const char *const words[] = {"succeeded", "failed", "killed", "out-of-memory", "ended", "unknown"};
    int kind = text_find(json_get_text(json_object_get(job, "outcome"), "kind"), kinds, COUNT_OF(kinds));
    return kind >= 0 && json_text_is(job, "state", "finished") ? words[kind] : json_get_text(job, "state");
}

static void print_table(const json_t *jobs, size_t max_count, const char *line_end) {
    Layout layout = {.line_end = line_end};
    json_auto_t *trials = trials_describe(jobs);
    size_t index;
    json_t *job;
    json_array_foreach (jobs, index, job) {
        const char *trial = json_get_text(trials, json_get_text(job, "id"));
        if (*trial)
            layout.trial_width = (int)fmax(layout.trial_width, fmax((double)strlen(trial), (double)strlen("DIFFERS")));
        layout.has_gpus = layout.has_gpus || json_any_text_is(json_object_get(job, "resources"), "kind", "gpu");
        layout.has_finished = layout.has_finished || json_text_is(job, "state", "finished");
        layout.has_users = layout.has_users || json_get_number(job, "owner_uid") != geteuid();
    }
    if (json_array_size(jobs) == 0)
        printf("No jobs. Start one with: leakbrake run -- COMMAND%s", line_end);
    else
        print_row(&layout, (const char *[]){"ID", "STATE", "VERDICT", "MEMORY", "PEAK", "LIMIT", "GPU", "TIME LEFT",
                                            "USER", "NAME", "ENDED", "DIFFERS"});
    for (index = 0; index < max_count && (job = json_array_get(jobs, index)); index++) {
        const json_t *if_live = json_text_is(job, "state", "finished") ? NULL : job;
        print_row(
            &layout,
            (const char *[]){json_get_text(job, "id"), state_of(job),
                             !if_live && json_text_is(job, "verdict", "starting") ? "-" : json_get_text(job, "verdict"),
                             output_size(if_live, "mem_bytes").text, output_size(job, "peak_bytes").text,
                             output_size(job, "limit_bytes").text, output_size(if_live, "gpu_bytes").text,
                             output_duration(if_live, "eta_s").text,
                             json_string_value(json_object_get(job, "user"))
                                 ?: path_format("%.0f", json_get_number(job, "owner_uid")).text,
                             json_get_text(job, "name"),
                             output_clock(if_live ? NAN
                                                  : fmin(json_get_number(json_object_get(job, "outcome"), "at_unix_s"),
                                                         json_get_number(job, "finished_unix_s")))
                                 .text,
                             json_string_value(json_object_get(trials, json_get_text(job, "id"))) ?: "-"});
    }
    if (json_array_size(jobs) > max_count)
        printf("and %zu more%s", json_array_size(jobs) - max_count, line_end);
}

static int fetch(const Arguments *arguments, const char *order, json_t **ret, Error *error) {
    bool is_recent = !arguments->all && isnan(arguments->since_unix_s);
    json_auto_t *jobs = NULL;
    int r = client_list("/api/v1/jobs", is_recent ? output_recent_unix_s() : fmax(arguments->since_unix_s, 0), &jobs,
                        error);
    if (r < 0)
        return r;
    if (is_recent)
        output_keep_recent(jobs, "finished_unix_s");
    selection_filter(jobs, arguments);
    *ret = selection_sort(jobs, order);
    return 0;
}

/* The terminal is left as it was after each frame, so a Ctrl-C needs no handler. Long lines are cut, not wrapped. */
static void print_frame(const Arguments *arguments, const json_t *jobs, const char *failure) {
    struct winsize screen = {0};
    bool redraws = !arguments->json && ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0;
    const char *line_end = redraws ? "\033[K\n" : "\n";
    fputs(redraws ? "\033[H\033[?7l" : "", stdout);
    if (failure)
        fprintf(arguments->json ? stderr : stdout, "%s; trying again%s", text_printable(failure).text, line_end);
    else if (arguments->json)
        json_dumpf(jobs, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_DIGITS);
    else
        print_table(jobs, screen.ws_row > 3 ? screen.ws_row - 3U : SIZE_MAX, line_end);
    fputs(redraws ? "\033[?7h\033[J" : "\n", stdout);
}

static int keep_listing(const Arguments *arguments, const char *order, Error *error) {
    static char frame[1 << 16];
    setvbuf(stdout, frame, _IOFBF, sizeof frame);
    do {
        json_auto_t *jobs = NULL;
        double start_s = clock_now_s();
        int r = fetch(arguments, order, &jobs, error);
        print_frame(arguments, jobs, r < 0 ? error->text : NULL);
        fflush(stdout);
        clock_sleep(fmax(REFRESH_S, fmin(20 * (clock_now_s() - start_s), 10)));
    } while (!ferror(stdout));
    return error_set(error, -EIO, "cannot write the output");
}

int command_list(Arguments *arguments, Error *error) {
    int place = text_find(arguments->sort ?: arguments->live ? "urgency" : "start", selection_orders, SELECTION_ORDERS);
    if (place < 0)
        return error_set(error, -EINVAL,
                         "--sort: '%.60s' is not one of start, end, name, user, peak, memory, limit, urgency",
                         arguments->sort);
    const char *order = selection_orders[place];
    if (arguments->live)
        return keep_listing(arguments, order, error);
    json_auto_t *jobs = NULL;
    int r = fetch(arguments, order, &jobs, error);
    if (r >= 0 && arguments->json)
        output_json(stdout, jobs);
    else if (r >= 0 && json_array_size(jobs) == 0 && (arguments->user || json_object_size(arguments->settings) > 0))
        printf("No job matches%s.\n", arguments->all ? "" : "; --all includes older ones");
    else if (r >= 0)
        print_table(jobs, SIZE_MAX, "\n");
    return r;
}

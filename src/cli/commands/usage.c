#include <errno.h>
#include <math.h>
#include <string.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

#define BAR_WIDTH 20

static const char *const columns[] = {
    "jobs",          "used_gib_hours", "limit_gib_hours", "gpu_used_gib_hours", "gpu_limit_gib_hours",
    "out_of_memory", "peak_share",     "older_jobs"};

/* A spreadsheet would run a cell that starts like a formula. */
static void print_csv_text(const char *text) {
    Text printable = text_printable(text);
    fputs(*text && strchr("=+-@", *text) ? "\"'" : "\"", stdout);
    for (const char *at = printable.text; *at; at++)
        fputs(*at == '"' ? "\"\"" : (char[]){*at, '\0'}, stdout);
    putchar('"');
}

static void print_csv(const json_t *rows) {
    fputs("key", stdout);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        printf(",%s", columns[i]);
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row) {
        putchar('\n');
        print_csv_text(json_get_text(row, "key"));
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            printf(isnan(json_get_number(row, columns[i])) ? "," : ",%.9g", json_get_number(row, columns[i]));
    }
    putchar('\n');
}

static Phrase hours(const json_t *row, const char *key) {
    double value = json_get_number(row, key);
    Phrase phrase = {"?"};
    if (value == 0)
        phrase = (Phrase){"-"};
    else if (value > 0)
        snprintf(phrase.text, sizeof phrase.text, "%.*f", (int)clamp(2 - floor(log10(value)), 0, 5), value);
    return phrase;
}

static Phrase bar(const json_t *row, double most) {
    Phrase phrase = {""};
    double used = BAR_WIDTH * json_get_number(row, "used_gib_hours") / most,
           asked = BAR_WIDTH * json_get_number(row, "limit_gib_hours") / most;
    for (int i = 0; i < BAR_WIDTH; i++)
        phrase.text[i] = (char)(i < used ? '#' : i < asked ? '.' : ' ');
    return phrase;
}

static void print_notes(const json_t *rows) {
    double older = 0;
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row) {
        older += json_get_number(row, "older_jobs");
        if (json_get_flag(row, "asks_too_much"))
            output_line(path_format("%s asks for far more than it uses: its jobs peak at %.0f%% of their limits.",
                                    json_string_value(json_object_get(row, "key")) ?: "(none)",
                                    100 * json_get_number(row, "peak_share"))
                            .text);
    }
    if (older > 0)
        printf("An earlier release did not add up the hours of %.0f job%s, so those are missing here.\n", older,
               older > 1 ? "s" : "");
}

/* The key comes last, so that none can push the figures out of their columns. */
static void print_table(const json_t *rows, const char *title) {
    double most = 0, on_gpus = 0;
    size_t index;
    json_t *row;
    json_array_foreach (rows, index, row) {
        most = fmax(most, fmax(json_get_number(row, "used_gib_hours"), json_get_number(row, "limit_gib_hours")));
        on_gpus = fmax(on_gpus, json_get_number(row, "gpu_used_gib_hours"));
    }
    printf("%6s  %10s  %11s  %-*s  %s%13s  %s\n", "JOBS", "GiB-h USED", "GiB-h ASKED", BAR_WIDTH, "# used  . asked",
           on_gpus > 0 ? " GPU USED  GPU ASKED  " : "", "OUT OF MEMORY", text_printable(title).text);
    json_array_foreach (rows, index, row) {
        printf("%6.0f  %10s  %11s  %s  ", json_get_number(row, "jobs"), hours(row, "used_gib_hours").text,
               hours(row, "limit_gib_hours").text, bar(row, most).text);
        if (on_gpus > 0)
            printf("%9s  %9s  ", hours(row, "gpu_used_gib_hours").text, hours(row, "gpu_limit_gib_hours").text);
        printf("%13.0f  ", json_get_number(row, "out_of_memory"));
        output_line(json_string_value(json_object_get(row, "key")) ?: "(none)");
    }
    print_notes(rows);
}

int command_usage(Arguments *arguments, Error *error) {
    const char *by = arguments->by ?: "user";
    if (strcmp(by, "user") != 0 && strcmp(by, "name") != 0 && !(text_starts_with(by, "label:") && by[6]))
        return error_set(error, -EINVAL, "--by: '%.60s' is not one of user, name, label:KEY", by);
    if (arguments->csv && arguments->json)
        return error_set(error, -EINVAL, "choose one of --csv and --json");
    json_auto_t *answer = NULL, *none = json_array();
    Path path =
        path_format("/api/v1/usage?since_unix_s=%.3f&by=%s", fmax(arguments->since_unix_s, 0), client_escape(by).text);
    Path socket;
    int r = locate_daemon(START_FOR_HISTORY, &socket, error);
    if (r >= 0)
        r = client_call(&socket, "GET", path.text, NULL, &answer, error);
    else if (r == -ENOENT) /* no job has ever run */
        r = 0;
    if (r < 0)
        return r;
    const json_t *rows = json_object_get(answer, "items") ?: none;
    if (arguments->json)
        output_json(stdout, rows);
    else if (arguments->csv)
        print_csv(rows);
    else if (json_array_size(rows) == 0)
        puts("No job has run in that time.");
    else
        print_table(rows, strcmp(by, "user") == 0 ? "USER" : strcmp(by, "name") == 0 ? "NAME" : by + strlen("label:"));
    return 0;
}

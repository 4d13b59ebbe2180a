#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/pprof.h"
#include "cli/run/report.h"

static void print_as_json(const char *csv) {
    AUTO_FCLOSE FILE *file = must(fmemopen((char *)csv, strlen(csv), "r"));
    AUTO_FREE Reader *reader = reader_create(file, &(ReaderOptions){0});
    json_auto_t *rows = json_array();
    Error end; /* a job with no sample is an empty list here */
    for (Row row; reader_next(reader, &row, &end) > 0;) {
        json_t *object = json_object();
        for (int i = 0; i < ROW_COLUMNS; i++) {
            double value = *row_cell(&row, i) / row_columns[i].unit;
            json_object_set_new(object, row_columns[i].name,
                                row_columns[i].decimals ? json_figure(value) : json_whole(value));
        }
        for (size_t place = 0; place < row.gpu_count; place++)
            for (int i = 0; i < GPU_COLUMNS; i++)
                json_object_set_new(
                    object,
                    path_format(GPU_COLUMN_PREFIX "%s%s", reader_gpu_name(reader, place), gpu_column_suffixes[i]).text,
                    json_whole(*row_gpu_cell(&row, place, i) / KIB));
        json_array_append_new(rows, object);
    }
    output_json(stdout, rows);
}

static int print_page(const char *reference, Error *error) {
    Path socket;
    json_auto_t *job = NULL;
    int r = locate_daemon(START_FOR_HISTORY, &socket, error);
    if (r >= 0)
        r = client_call(&socket, "GET", client_job_path(reference, "").text, NULL, &job, error);
    if (r >= 0)
        report_write_html(stdout, &socket, job);
    return r;
}

static int print_profile(const Arguments *arguments, Error *error) {
    if (isatty(STDOUT_FILENO))
        return error_set(error, -EINVAL, "a profile is not text; send it to a file: > memory.pb");
    json_auto_t *top = NULL;
    Path suffix = path_format("/top?at=%s", arguments->at ?: "peak");
    int r = client_ask("GET", client_job_path(arguments->words[0], suffix.text).text, NULL, &top, error);
    if (r >= 0)
        pprof_write(stdout, top);
    return r;
}

int command_export(Arguments *arguments, Error *error) {
    if (arguments->html + arguments->pprof + arguments->json > 1)
        return error_set(error, -EINVAL, "choose one of --html, --pprof and --json");
    if (arguments->at && !arguments->pprof)
        return error_set(error, -EINVAL, "--at needs --pprof");
    if (arguments->html)
        return print_page(arguments->words[0], error);
    if (arguments->pprof)
        return print_profile(arguments, error);
    json_auto_t *series = NULL;
    int r = client_ask("GET", client_job_path(arguments->words[0], "/series").text, NULL, &series, error);
    if (r < 0)
        return r;
    const char *csv = json_string_value(series) ?: "\n";
    if (arguments->json)
        print_as_json(csv);
    else
        fputs(csv, stdout);
    return EXIT_SUCCESS;
}

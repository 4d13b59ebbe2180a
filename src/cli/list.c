#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

/* The name comes last, so that no name can push the figures out of their columns. */
#define ROW "%-10s  %-9s  %-8s  %9s  %9s  %9s  %*s%11s  %s\n"

int command_list(Arguments *arguments, Error *error) {
    json_auto_t *jobs = NULL;
    int r = client_list("/api/v1/jobs", &jobs, error);
    if (r < 0)
        return r;
    if (!arguments->all)
        output_keep_recent(jobs, "finished_unix_s");
    if (arguments->json) {
        output_json(stdout, jobs);
        return EXIT_SUCCESS;
    }
    if (json_array_size(jobs) == 0) {
        puts("No jobs. Start one with: leakbrake run -- COMMAND");
        return EXIT_SUCCESS;
    }
    size_t index;
    json_t *job;
    int gpu_width = 0;
    json_array_foreach (jobs, index, job)
        gpu_width = json_any_text_is(json_object_get(job, "resources"), "kind", "gpu") ? 11 : gpu_width;
    printf(ROW, "ID", "STATE", "VERDICT", "MEMORY", "PEAK", "LIMIT", gpu_width, gpu_width ? "GPU  " : "", "TIME LEFT",
           "NAME");
    json_array_foreach (jobs, index, job) {
        const json_t *if_live = json_text_is(job, "state", "finished") ? NULL : job;
        printf(ROW, json_get_text(job, "id"), json_get_text(job, "state"), json_get_text(job, "verdict"),
               output_size(if_live, "mem_bytes").text, output_size(job, "peak_bytes").text,
               output_size(job, "limit_bytes").text, gpu_width,
               gpu_width ? path_format("%s  ", output_size(if_live, "gpu_bytes").text).text : "",
               output_duration(if_live, "eta_s").text, text_printable(json_get_text(job, "name")).text);
    }
    return EXIT_SUCCESS;
}

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

#define POLL_S 0.2
#define SEARCH_PATIENCE_S 30.0

/* Only the probe can tell a leak from a store that is filling. */
static void look_for_bound(const char *reference) {
    json_auto_t *job = NULL;
    Error ignored;
    if (client_ask("GET", client_job_path(reference, "").text, NULL, &job, &ignored) < 0)
        return;
    const json_t *memory = json_array_get(json_object_get(job, "resources"), 0);
    if (!json_text_is(job, "state", "running") || !(json_get_number(job, "probes") > 0) ||
        !(json_get_number(memory, "rate_per_s") > 0) || json_object_get(memory, "bound"))
        return;
    log_line("%s grows; looking for a bound", json_get_text(job, "name"));
    Path path = client_job_path(json_get_text(job, "id"), "");
    int r = client_ask("POST", path_format("%s/why", path.text).text, NULL, NULL, &ignored);
    for (double end_s = clock_now_s() + SEARCH_PATIENCE_S; r >= 0 && clock_now_s() < end_s; clock_sleep(POLL_S)) {
        json_auto_t *view = NULL;
        r = client_ask("GET", path.text, NULL, &view, &ignored);
        if (!json_get_flag(view, "probe_asked"))
            break;
    }
}

static void print_need(const char *name, const json_t *need) {
    const char *device = json_get_text(need, "device"), *limit = json_get_text(need, "limit");
    if (!*limit) {
        output_line(path_format("What %s needs is not known. %s", name, json_get_text(need, "reason")).text);
        return;
    }
    output_line(path_format("%s needs %s%s%s%s.", name,
                            json_get_flag(need, "is_lower_bound") ? "at least "
                            : json_text_is(need, "basis", "peak") ? ""
                                                                  : "about ",
                            output_size(need, "need_bytes").text, *device ? " on GPU " : "", device)
                    .text);
    output_line(path_format("  %s", json_get_text(need, "reason")).text);
    printf("  With room to spare:\n    leakbrake run %s %s\n", *device ? "--gpu-limit" : "--limit", limit);
    if (!*device)
        printf("    #SBATCH --mem=%s\n    resources: {limits: {memory: %si}}\n", limit, limit);
}

int command_size(Arguments *arguments, Error *error) {
    look_for_bound(arguments->words[0]);
    Path query = path_format("/size?steps=%s", client_escape(arguments->steps ?: "").text);
    query = path_format("%s&for=%s", query.text, client_escape(arguments->duration ?: "").text);
    json_auto_t *size = NULL;
    int r = client_ask("GET", client_job_path(arguments->words[0], query.text).text, NULL, &size, error);
    if (r < 0 || arguments->json) {
        if (r >= 0)
            output_json(stdout, size);
        return r;
    }
    print_need(json_get_text(size, "name"), size);
    size_t index;
    json_t *gpu;
    json_array_foreach (json_object_get(size, "gpus"), index, gpu)
        print_need("It", gpu);
    return 0;
}

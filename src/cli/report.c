#include "cli/report.h"

#include <string.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/clock.h"
#include "cli/client.h"

#define PLACEHOLDER "@REPORT@"

void report_write_html(FILE *out, const Path *socket, json_t *job) {
    json_t *series = NULL, *files = json_object();
    Error ignored;
    client_call(socket, "GET", client_job_path(json_get_text(job, "id"), "/series").text, NULL, &series, &ignored);
    const char *page = PLACEHOLDER;
    for (const Asset *asset = assets; asset->name; asset++) {
        if (strcmp(asset->name, "report.html") == 0)
            page = asset->text;
        else
            json_object_set_new(files, asset->name, json_text(asset->text));
    }
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    json_auto_t *data =
        json_pack("{s:o, s:O, s:o, s:o, s:o}", "files", files, "job", job, "series", series ?: json_string(""), "host",
                  json_text(host), "made_unix_s", json_figure(clock_unix_s()));
    AUTO_FREE char *text = must(json_dumps(data, JSON_COMPACT | JSON_DIGITS));

    const char *place = must(strstr(page, PLACEHOLDER));
    fwrite(page, 1, (size_t)(place - page), out);
    for (const char *at = text; *at; at++) { /* so that no text of the job's can close the element around it */
        if (strchr("<>&", *at))
            fprintf(out, "\\u%04x", *at);
        else
            fputc(*at, out);
    }
    fputs(place + strlen(PLACEHOLDER), out);
}

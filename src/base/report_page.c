#include "base/report_page.h"

#include <string.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/clock.h"

#define PLACEHOLDER "@REPORT@"

void report_page_write(FILE *out, json_t *job, const char *series, json_t *sites) {
    json_t *files = json_object();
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
        json_pack("{s:O?, s:o, s:O, s:o, s:o, s:o}", "sites", sites, "files", files, "job", job, "series",
                  json_text(series), "host", json_text(host), "made_unix_s", json_figure(clock_unix_s()));
    AUTO_FREE char *text = must(json_dumps(data, JSON_COMPACT | JSON_DIGITS));

    const char *place = must(strstr(page, PLACEHOLDER));
    fwrite(page, 1, (size_t)(place - page), out);
    for (const char *at = text; *at; at++) { /* so that no text of the job's can close the element around it */
        if (strchr("<>&", *at))
            fprintf(out, "\\u%04x", *at);
        else
            fputc_unlocked(*at, out);
    }
    fputs(place + strlen(PLACEHOLDER), out);
}

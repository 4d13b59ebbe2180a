#include "cli/cause.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/output.h"

#define MAX_SOURCE (16 << 20)

/* The job chose the path, so only a file that is our own, or that anybody may read, is shown. */
static void append_source(Text *text, const char *path, double line) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > MAX_SOURCE ||
        !(status.st_uid == geteuid() || (status.st_mode & S_IROTH)))
        return;
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *source = NULL;
    size_t size = 0;
    for (long number = 1; file && getline(&source, &size, file) > 0; number++) {
        if ((double)number == line) {
            text_append(text, "   %.160s", text_trim(source));
            return;
        }
    }
}

void cause_print(const json_t *cause, void (*print)(const char *line)) {
    AUTO_FREE char *here = getcwd(NULL, 0);
    size_t index;
    json_t *location;
    json_array_foreach (json_object_get(cause, "locations"), index, location) {
        const char *path = json_get_text(location, "file");
        size_t prefix = here && text_starts_with(path, here) && path[strlen(here)] == '/' ? strlen(here) + 1 : 0;
        Text text = {""};
        text_append(&text, "%s%s:%.0f", index > 0 ? "see also " : "", path + prefix, json_get_number(location, "line"));
        const char *ending = strrchr(path, '.');
        if (ending && strcmp(ending, ".py") == 0)
            append_source(&text, path, json_get_number(location, "line"));
        print(text.text);
    }
    if (json_get_flag(cause, "is_past"))
        print(path_format("This growth has since stopped. Its cause was found at %s.",
                          output_clock(json_get_number(cause, "taken_unix_s")).text)
                  .text);
    print(json_get_text(cause, "summary"));
    print(json_get_text(cause, "advice"));
}

void cause_line_to_log(const char *line) {
    log_line("  %s", line);
}

void cause_line_to_output(const char *line) {
    printf("  %s\n", text_printable(line).text);
}

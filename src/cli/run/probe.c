#include "cli/run/probe.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

bool probe_python_path(Path *ret_variable) {
    /* In the build tree; in an install that was moved; where it was installed. */
    Path here = path_of_programs();
    Path candidates[] = {
        path_format("%s/probe", here.text), path_format("%s/../share/leakbrake/probe", here.text), {PROBE_DIRECTORY}};
    const char *given = getenv("PYTHONPATH") ?: "";
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        AUTO_FREE char *directory = realpath(candidates[i].text, NULL);
        if (!directory || strchr(directory, ':') ||
            strlen(given) + strlen(directory) + 16 > sizeof ret_variable->text ||
            access(path_format("%s/sitecustomize.py", directory).text, R_OK) < 0)
            continue;
        *ret_variable = text_starts_with(given, directory)
                            ? path_format("PYTHONPATH=%s", given)
                            : path_format("PYTHONPATH=%s%s%s", directory, *given ? ":" : "", given);
        return true;
    }
    return false;
}

Path probe_library(void) {
    Path here = path_of_programs();
    Path candidates[] = {path_format("%s/recorder.so", here.text),
                         path_format("%s/../libexec/leakbrake/recorder.so", here.text),
                         {RECORDER_DIRECTORY "/recorder.so"}};
    Path found = {""};
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (realpath(candidates[i].text, found.text))
            return found;
    return (Path){""};
}

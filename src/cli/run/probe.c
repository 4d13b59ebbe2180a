#include "cli/run/probe.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

/* In the build tree; in an install that was moved; where it was installed. Empty if it is in none. */
static Path find(const char *relative, const char *installed, const char *name) {
    Path here = path_of_programs(), found = {""};
    Path candidates[] = {path_format("%s/%s", here.text, name), path_format("%s/../%s/%s", here.text, relative, name),
                         path_format("%s/%s", installed, name)};
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (realpath(candidates[i].text, found.text) && access(found.text, R_OK) == 0)
            return found;
    return (Path){""};
}

Path probe_directory(void) {
    Path path = find("share/leakbrake", PROBE_DIRECTORY "/..", "probe/sitecustomize.py");
    if (path.text[0])
        *strrchr(path.text, '/') = '\0';
    return path;
}

Path probe_library(const char *name) {
    return find("libexec/leakbrake", RECORDER_DIRECTORY, name);
}

/* With `path` in front of what the variable has. */
static bool put_first(const char *variable, const char *path, const char *separators, Path *ret) {
    const char *given = getenv(variable) ?: "";
    if (!*path || strpbrk(path, separators) || strlen(given) + strlen(path) + strlen(variable) + 3 > sizeof ret->text)
        return false;
    *ret = text_starts_with(given, path) ? path_format("%s=%s", variable, given)
                                         : path_format("%s=%s%s%s", variable, path, *given ? ":" : "", given);
    return true;
}

bool probe_python_path(Path *ret_variable) {
    return put_first("PYTHONPATH", probe_directory().text, ":", ret_variable);
}

bool probe_preload(Path *ret_variable) {
    return put_first("LD_PRELOAD", probe_library(PROBE_SHIM).text, ": ", ret_variable);
}

#include <string.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/run/probe.h"

int command_env(Arguments *arguments, Error *error) {
    Path socket, python_path;
    int r = locate_daemon(START_ALWAYS, &socket, error);
    if (r < 0)
        return r;
    json_auto_t *variables =
        json_pack("{s:o}", "LEAKBRAKE_STEP_SOCKET", json_text(path_format("%s" STEP_SOCKET_SUFFIX, socket.text).text));
    if (probe_python_path(&python_path))
        json_object_update_new(variables, json_pack("{s:o, s:o}", "LEAKBRAKE_PROBE_SOCKET",
                                                    json_text(path_format("%s" PROBE_SOCKET_SUFFIX, socket.text).text),
                                                    "PYTHONPATH", json_text(strchr(python_path.text, '=') + 1)));
    if (json_object_get(variables, "PYTHONPATH"))
        json_object_set_new(variables, "LEAKBRAKE_LIBRARY", json_text(probe_library(PROBE_RECORDER).text));
    if (arguments->recorder)
        json_object_set_new(variables, "LEAKBRAKE_RECORDER", json_string("1"));
    const char *name;
    json_t *value;
    if (arguments->json)
        output_json(stdout, variables);
    json_object_foreach (arguments->json ? NULL : variables, name, value)
        printf("%s=%s\n", name, json_string_value(value));
    return EXIT_SUCCESS;
}

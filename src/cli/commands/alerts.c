#include "base/text.h"
#include "cli/cause.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

#define ROW "%-16s  %-8s  %-10s  %s\n"

int command_alerts(Arguments *arguments, Error *error) {
    json_auto_t *alerts = NULL;
    int r = client_list("/api/v1/alerts", arguments->all ? 0 : output_recent_unix_s(), &alerts, error);
    if (r < 0)
        return r;
    if (!arguments->all)
        output_keep_recent(alerts, "closed_unix_s");
    if (arguments->json) {
        output_json(stdout, alerts);
        return EXIT_SUCCESS;
    }
    if (json_array_size(alerts) == 0) {
        puts("No alerts.");
        return EXIT_SUCCESS;
    }
    printf(ROW, "RAISED", "STATE", "JOB", "MESSAGE");
    size_t index;
    json_t *alert;
    json_array_foreach (alerts, index, alert) {
        printf(ROW, output_clock(json_get_number(alert, "raised_unix_s")).text, json_get_text(alert, "state"),
               json_string_value(json_object_get(alert, "job_id")) ?: "-",
               text_printable(json_get_text(alert, "message")).text);
        if (json_is_object(json_object_get(alert, "cause")))
            cause_print(json_object_get(alert, "cause"), cause_line_to_output);
    }
    return EXIT_SUCCESS;
}

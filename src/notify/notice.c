#include "notify/notice.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "record/alert_level.h"

enum { TOLD_LEVEL = 3, TOLD_RAISED = 4, TOLD_CAUSE = 8, TOLD_CLOSED = 16 };

static void describe(Text *text, const char *change, const json_t *alert) {
    const json_t *cause = json_object_get(alert, "cause"),
                 *place = json_array_get(json_object_get(cause, "locations"), 0);
    const char *name = json_string_value(json_object_get(alert, "job_name")) ?: "the machine";
    if (strcmp(change, "resolved") == 0 || strcmp(change, "ended") == 0) {
        text_append(text, "the %s alert of %s %s", json_get_text(alert, "kind"), name,
                    strcmp(change, "ended") == 0 && *json_get_text(alert, "job_id")
                        ? "is over, since the job has ended or is no longer watched"
                    : strcmp(change, "ended") == 0 ? "is no longer followed"
                                                   : "is resolved");
        return;
    }
    text_append(text, "%s: %s", json_get_text(alert, "level"), json_get_text(alert, "message"));
    if (place)
        text_append(text, " At %s:%.0f.", json_get_text(place, "file"), json_get_number(place, "line"));
    if (json_is_object(cause))
        text_append(text, " %s %s", json_get_text(cause, "summary"), json_get_text(cause, "advice"));
}

static json_t *make(const char *change, const json_t *alert, const char *user) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    json_t *copy = must(json_deep_copy(alert));
    json_object_del(json_object_get(copy, "cause"), "sources"); /* source text stays on the machine */
    Text text = {""};
    text_append(&text, "%s: ", host);
    describe(&text, change, alert);
    return must(json_pack("{s:s, s:o, s:o, s:o, s:o}", "change", change, "host", json_text(host), "user",
                          user && *user ? json_text(user) : json_null(), "text",
                          json_text(text_printable(text.text).text), "alert", copy));
}

void notices_collect(json_t *notices, json_t *told, const json_t *alerts, const char *user) {
    json_auto_t *kept = json_object();
    size_t index;
    json_t *alert;
    json_array_foreach (alerts, index, alert) {
        const char *id = json_get_text(alert, "id");
        int before = (int)json_integer_value(json_object_get(told, id));
        int now = alert_level(alert) | TOLD_RAISED |
                  (json_is_object(json_object_get(alert, "cause")) ? TOLD_CAUSE : 0) |
                  (json_text_is(alert, "state", "open") ? 0 : TOLD_CLOSED);
        const char *change = !before                                      ? "raised"
                             : (now & TOLD_LEVEL) > (before & TOLD_LEVEL) ? "escalated"
                             : now & ~before & TOLD_CAUSE                 ? "explained"
                                                                          : NULL;
        if (change && !json_get_flag(alert, "muted"))
            json_array_append_new(notices, make(change, alert, user));
        if (now & ~before & TOLD_CLOSED) /* even if muted, or a pager would stay open */
            json_array_append_new(notices, make(json_get_text(alert, "state"), alert, user));
        json_object_set_new(kept, id, json_integer(now));
    }
    json_object_clear(told);
    json_object_update(told, kept);
}

json_t *notice_for_test(void) {
    json_auto_t *alert = json_pack("{s:s, s:n, s:n, s:s, s:s, s:s, s:n, s:n, s:s, s:b, s:n, s:n, s:n, s:o, s:n, s:s}",
                                   "id", "a-test", "job_id", "job_name", "kind", "leak", "level", "warning", "resource",
                                   "memory", "device", "verdict", "state", "resolved", "muted", false, "rate_per_s",
                                   "per_step", "eta_s", "raised_unix_s", json_figure(clock_unix_s()), "closed_unix_s",
                                   "message", "this is a test of leakbrake's notices; nothing is leaking");
    return make("test", alert, NULL);
}

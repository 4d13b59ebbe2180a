#include "notify/notice.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { TOLD_LEVEL = 3, TOLD_RAISED = 4, TOLD_CAUSE = 8, TOLD_CLOSED = 16 };

static void describe_close(Text *text, const Alert *alert) {
    if (alert->outcome) {
        text_append(text, "%s. Its %s alert is over.", alert->outcome, alert_kind_name(alert->kind));
        return;
    }
    text_append(text, "the %s alert of %s %s", alert_kind_name(alert->kind), alert->job_name ?: "the machine",
                alert->state == ALERT_RESOLVED ? "is resolved"
                : alert->job_id[0]             ? "is over, since the job has ended or is no longer watched"
                                               : "is no longer followed");
}

static void describe(Text *text, const Alert *alert) {
    const Cause *cause = alert->cause;
    const Location *place = cause && cause->locations.count > 0 ? cause->locations.items[0] : NULL;
    if (alert->kind != ALERT_OUT_OF_MEMORY)
        text_append(text, "%s: ", alert_level_name(alert->level));
    const char *message = alert->message ?: "";
    int named = alert->job_name && text_starts_with(message, alert->job_name) ? (int)strlen(alert->job_name) : 0;
    text_append(text, "%.*s%s", named, message, text_as_sentences(message + named).text);
    if (place)
        text_append(text, " At %s:%d.", place->file ?: "", place->line);
    if (cause)
        text_append(text, " %s %s", cause->summary ?: "", cause->advice ?: "");
}

/* `change` is NULL for the alert's closing. */
static json_t *make(const char *change, const Alert *alert, const char *user) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    json_t *written = fields_to_json(&alert_schema, alert, DETAIL_FULL);
    json_object_del(json_object_get(written, "cause"), "sources"); /* source text stays on the machine */
    Text text = {""};
    text_append(&text, "%s: ", host);
    (change ? describe : describe_close)(&text, alert);
    return must(json_pack("{s:s, s:o, s:o, s:o, s:o}", "change", change ?: alert_state_name(alert->state), "host",
                          json_text(host), "user", user && *user ? json_text(user) : json_null(), "text",
                          json_text(text_printable(text.text).text), "alert", written));
}

void notices_collect(json_t *notices, json_t *told, const List *alerts, const char *user) {
    json_auto_t *kept = json_object();
    FOR_EACH_ITEM (Alert, alert, alerts) {
        int before = (int)json_integer_value(json_object_get(told, alert->id));
        int now = (int)alert->level | TOLD_RAISED | (alert->cause ? TOLD_CAUSE : 0) |
                  (alert->state == ALERT_OPEN ? 0 : TOLD_CLOSED);
        bool is_death = alert->kind == ALERT_OUT_OF_MEMORY; /* over as soon as it is raised, and told once */
        const char *change = !before                                      ? (is_death ? "died" : "raised")
                             : (now & TOLD_LEVEL) > (before & TOLD_LEVEL) ? "escalated"
                             : now & ~before & TOLD_CAUSE                 ? "explained"
                                                                          : NULL;
        if (change && !alert->muted)
            json_array_append_new(notices, make(change, alert, user));
        if (now & ~before & TOLD_CLOSED && !is_death) /* even if muted, or a pager would stay open */
            json_array_append_new(notices, make(NULL, alert, user));
        json_object_set_new(kept, alert->id, json_integer(now));
    }
    json_object_clear(told);
    json_object_update(told, kept);
}

json_t *notice_for_test(void) {
    CLEANUP(alerts_destroy) List alerts = {0};
    Alert *alert = alert_raise(&alerts, ALERT_LEAK, "this is a test of leakbrake's notices; nothing is leaking");
    snprintf(alert->id, sizeof alert->id, "a-test");
    alert->level = LEVEL_WARNING;
    alert->state = ALERT_RESOLVED;
    return make("test", alert, NULL);
}

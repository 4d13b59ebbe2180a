#include "guard/ending.h"

#include <math.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "guard/figures.h"
#include "guard/kernel_kills.h"
#include "guard/top.h"
#include "record/post_mortem.h"

#define SHELL_SIGNAL_BASE 128
/* In real seconds. */
#define PATIENCE_S 2.0

typedef struct Ending {
    double gone_s;        /* when its last process went, or 0 */
    double exited_unix_s; /* when its command did, or 0 */
} Ending;

void ending_start(Job *job) {
    job->live->ending = must(calloc(1, sizeof(Ending)));
}

void ending_finish(Job *job) {
    free(job->live->ending);
}

bool ending_is_waiting(Job *job) {
    Live *live = job->live;
    const Record *record = job->record;
    live->ending->gone_s = live->ending->gone_s ?: live->clock_s;
    bool awaits_status = record->mode == MODE_RUN && !record_has_status(record);
    return (awaits_status || live->probes.count > 0 || top_is_reading(job)) &&
           live->clock_s - live->ending->gone_s < PATIENCE_S * clock_speed;
}

/* With its first line, unless that is in it already. */
static Text describe(const Record *record) {
    const Outcome *outcome = record->outcome;
    Text text = outcome_sentence(outcome, record->name, record->started_unix_s, false), place = {""};
    const Location *first = outcome->locations.count > 0 ? outcome->locations.items[0] : NULL;
    if (first)
        text_append(&place, "%s:%d", basename(first->file), first->line);
    if (!strstr(text.text, place.text))
        text_append(&text, "; see %s", place.text);
    return text;
}

static void tell_alerts(Record *record) {
    bool is_told = false;
    FOR_EACH_ITEM (Alert, alert, &record->alerts) {
        is_told = is_told || alert->kind == ALERT_OUT_OF_MEMORY;
        if (alert->state != ALERT_RESOLVED && alert->kind != ALERT_OUT_OF_MEMORY)
            field_set_text(&alert->outcome, describe(record).text);
    }
    if (is_told || record->outcome->kind != OUTCOME_OUT_OF_MEMORY)
        return;
    Text text = describe(record);
    text_append(&text, ".%s%s", record->outcome->advice ? " " : "", record->outcome->advice ?: "");
    Alert *alert = record_raise_alert(record, ALERT_OUT_OF_MEMORY, text.text);
    alert->resource = record->outcome->gpu_verdict[0] ? RESOURCE_GPU : RESOURCE_MEMORY;
    alert_close(&alert, ALERT_ENDED);
}

static double time_of_end(const Job *job) {
    const Record *record = job->record;
    if (job->live)
        return job->live->ending->exited_unix_s;
    /* What the command left behind may run for hours, and that counts only if it had to be ended. */
    return record->outcome && record->ended_by == ENDED_BY_ITSELF ? record->outcome->at_unix_s
                                                                  : record->finished_unix_s;
}

void ending_settle(Job *job) {
    Record *record = job->record;
    Figures now = {0};
    if (job->live)
        figures_take(job, DETAIL_BRIEF, &now);
    Outcome *outcome = post_mortem(record, job->live ? &now : &record->figures, time_of_end(job));
    fields_finish(&figures_schema, &now);
    outcome_destroy(&record->outcome);
    record->outcome = outcome;
    tell_alerts(record);
    job_touch(job);
}

void ending_take_exit(Job *job, double exit_code, double signal) {
    Record *record = job->record;
    record->exit_code = exit_code;
    record->exit_signal = signal;
    if (exit_code == 0 && !record->was_signalled) /* it finished while saving */
        record->ended_by = ENDED_BY_ITSELF;
    /* A shell between us and the victim turns the signal into a status. */
    if (record->ended_by == ENDED_BY_ITSELF && (signal == SIGKILL || exit_code == SHELL_SIGNAL_BASE + SIGKILL))
        kernel_kills_explain_exit(job);
    job_touch(job);
    if (!job->live) {
        ending_settle(job);
        return;
    }
    job->live->ending->exited_unix_s = clock_unix_s();
    top_keep_end(job);
    job_look_at(job, 0);
}

bool ending_is_unsettled(const Job *job) {
    return job->live && job->live->ending->exited_unix_s > 0 && !job->record->outcome;
}

void ending_update(Job *job) {
    if (ending_is_unsettled(job) &&
        (!top_is_reading(job) || clock_unix_s() - job->live->ending->exited_unix_s > PATIENCE_S))
        ending_settle(job);
}

#include "record/post_mortem.h"

#include <math.h>
#include <signal.h>

#include "base/units.h"

#define SHELL_SIGNAL_BASE 128
/* A crash this soon after an allocation has failed is its result. An error takes longer, to unwind and to exit. */
#define CRASH_WINDOW_S 5.0
#define NEAR_CEILING_SHARE 0.9
/* A line, or the latest growth, is worth naming from this share of the job on. */
#define MIN_SHARE 0.1

typedef struct Evidence {
    const Record *record;
    const ResourceFigures *memory; /* may be NULL */
    double at_unix_s;
    int signal; /* that ended it, also where a shell has turned that into a status */
    Outcome *outcome;
    Text detail;
} Evidence;

static const Incident *recent(const Evidence *evidence, IncidentKind kind) {
    return incident_since(&evidence->record->incidents, kind, evidence->at_unix_s - POST_MORTEM_WINDOW_S);
}

static void conclude(Evidence *evidence, OutcomeKind kind, const char *headline) {
    evidence->outcome->kind = kind;
    field_set_text(&evidence->outcome->headline, headline);
}

static Text *next_clause(Evidence *evidence) {
    text_append(&evidence->detail, "%s", evidence->detail.text[0] ? "; " : "");
    return &evidence->detail;
}

/* `incident` may be NULL. */
static void mention(Evidence *evidence, const char *lead, const Incident *incident) {
    if (incident)
        text_append(next_clause(evidence), "%s%s", lead, incident->text);
}

static void blame(Evidence *evidence, const Incident *incident) {
    Outcome *outcome = evidence->outcome;
    mention(evidence, "", incident);
    outcome->requested_bytes = incident->requested_bytes;
    field_set_text(&outcome->advice, incident->advice);
    snprintf(outcome->gpu_verdict, sizeof outcome->gpu_verdict, "%s", incident->verdict);
    locations_add_all(&outcome->locations, &incident->locations);
}

static double recent_growth(const Breakdown *end) {
    double grown = 0;
    for (size_t i = 0; end && i < end->sites.count; i++)
        grown += fmax(((const BreakdownSite *)end->sites.items[i])->grown_bytes, 0);
    return grown;
}

static void mention_growth(Evidence *evidence) {
    const ResourceFigures *memory = evidence->memory;
    const Breakdown *end = evidence->signal == SIGKILL ? evidence->record->top_at_end : NULL;
    /* The last look may have come during its teardown. */
    double held = fmax(memory ? memory->used : NAN,
                       evidence->record->top_at_end ? evidence->record->top_at_end->total_bytes : NAN);
    if (memory && memory->rate_per_s > 0)
        text_append(next_clause(evidence), "it held %s, and was growing by %s/h", size_phrase(held).text,
                    size_phrase(3600 * memory->rate_per_s).text);
    else if (end && recent_growth(end) > MIN_SHARE * end->total_bytes)
        text_append(next_clause(evidence), "it held %s, and had grown by %s in its last %s", size_phrase(held).text,
                    size_phrase(recent_growth(end)).text, duration_phrase(end->grown_s).text);
    else if (memory && held > NEAR_CEILING_SHARE * memory->ceiling)
        text_append(next_clause(evidence), "it held %s of the %s that it could have", size_phrase(held).text,
                    size_phrase(memory->ceiling).text);
}

static void blame_memory(Evidence *evidence) {
    const Record *record = evidence->record;
    const BreakdownSite *largest = breakdown_largest_line(record->top_at_end);
    if (record->cause && !record->cause->is_past)
        locations_add_all(&evidence->outcome->locations, &record->cause->locations);
    if (largest && largest->bytes >= MIN_SHARE * record->top_at_end->total_bytes &&
        evidence->outcome->locations.count == 0)
        locations_add_all(&evidence->outcome->locations, &largest->locations);
}

static const char *headline_of_ending(EndedBy ended_by) {
    switch ((Reason)ended_by) {
    case REASON_LEAK:
        return "was ended for its leak";
    case REASON_LIMIT:
        return "was ended at its limit";
    case REASON_RESERVE:
        return "was ended to keep memory from running out";
    case REASON_REQUEST:
        return "was stopped on request";
    case REASON_GPU_PAUSE:
        return "was ended for holding a GPU while paused";
    default:
        return "was ended";
    }
}

static bool explain_ending(Evidence *evidence) {
    EndedBy ended_by = evidence->record->ended_by;
    if (ended_by == ENDED_BY_ITSELF || ended_by == ENDED_BY_KERNEL)
        return false;
    const Incident *kill = ended_by == ended_by_reason(REASON_LIMIT) ? recent(evidence, INCIDENT_KERNEL_KILL) : NULL;
    conclude(evidence, kill ? OUTCOME_OUT_OF_MEMORY : OUTCOME_ENDED, headline_of_ending(ended_by));
    mention(evidence, "", kill);
    if (ended_by != ENDED_BY_REQUEST)
        blame_memory(evidence);
    return true;
}

static bool explain_success(Evidence *evidence) {
    if (evidence->record->exit_code != 0)
        return false;
    conclude(evidence, OUTCOME_SUCCESS, "finished");
    mention(evidence, "shortly before, ", recent(evidence, INCIDENT_KERNEL_KILL));
    return true;
}

/* A bare MemoryError has no size, but the recorder saw the allocation behind it. */
static void blame_error(Evidence *evidence, const Incident *error) {
    const Incident *failed = incident_since(&evidence->record->incidents, INCIDENT_FAILED_ALLOCATION,
                                            error->at_unix_s - POST_MORTEM_WINDOW_S);
    if (failed && error->kind == INCIDENT_MEMORY_ERROR && isnan(error->requested_bytes)) {
        blame(evidence, failed);
        locations_add_all(&evidence->outcome->locations, &error->locations);
    } else {
        blame(evidence, error);
    }
}

static bool explain_lack_of_memory(Evidence *evidence) {
    const List *incidents = &evidence->record->incidents;
    const Incident *worker = recent(evidence, INCIDENT_DEAD_WORKER), *found;
    int signal = evidence->signal ?: worker ? worker->signal : 0;
    double died_unix_s = evidence->signal || !worker ? evidence->at_unix_s : worker->at_unix_s;
    const char *headline = "ran out of memory";
    if ((found = recent(evidence, INCIDENT_KERNEL_KILL)) || evidence->record->ended_by == ENDED_BY_KERNEL) {
        text_append(next_clause(evidence), "%s", found ? found->text : "it was killed by the kernel");
        blame_memory(evidence);
    } else if ((found = recent(evidence, INCIDENT_GPU_ERROR) ?: recent(evidence, INCIDENT_MEMORY_ERROR))) {
        headline = found->kind == INCIDENT_GPU_ERROR ? "ran out of GPU memory" : headline;
        blame_error(evidence, found);
    } else if ((signal == SIGBUS && (found = incident_since(incidents, INCIDENT_OVEREXTENDED, 0))) ||
               ((signal == SIGABRT || signal == SIGSEGV) &&
                (found = incident_since(incidents, INCIDENT_FAILED_ALLOCATION, died_unix_s - CRASH_WINDOW_S)))) {
        blame(evidence, found);
        text_append(next_clause(evidence), "%s then died of %s", evidence->signal ? "it" : "a worker",
                    signal_phrase(signal).text);
    } else {
        return false;
    }
    if (!found || found->kind != INCIDENT_GPU_ERROR)
        mention_growth(evidence);
    conclude(evidence, OUTCOME_OUT_OF_MEMORY, headline);
    return true;
}

static void explain_rest(Evidence *evidence) {
    const Record *record = evidence->record;
    const Incident *exception = recent(evidence, INCIDENT_EXCEPTION), *worker = recent(evidence, INCIDENT_DEAD_WORKER);
    Text headline = {""};
    if (record->exit_signal > 0)
        text_append(&headline, "died of %s", signal_phrase(evidence->signal).text);
    else if (record->exit_code > 0)
        text_append(&headline, "exited with status %.0f", record->exit_code);
    else
        text_append(&headline, "ended with a status that is not known");
    conclude(evidence,
             record->exit_signal > 0 ? OUTCOME_SIGNAL
             : record->exit_code > 0 ? OUTCOME_FAILURE
                                     : OUTCOME_UNKNOWN,
             headline.text);
    mention(evidence, "", worker);
    if (exception)
        blame(evidence, exception);
    mention(evidence, "shortly before, ", recent(evidence, INCIDENT_FAILED_ALLOCATION));
    mention_growth(evidence);
}

Outcome *post_mortem(const Record *record, const Figures *last, double at_unix_s) {
    double signal = record->exit_signal > 0 ? record->exit_signal : record->exit_code - SHELL_SIGNAL_BASE;
    Evidence evidence = {record,
                         last->resources.count > 0 ? last->resources.items[0] : NULL,
                         at_unix_s,
                         signal > 0 && signal < NSIG ? (int)signal : 0,
                         fields_create(&outcome_schema),
                         {""}};
    Outcome *outcome = evidence.outcome;
    if (!explain_ending(&evidence) && !explain_success(&evidence) && !explain_lack_of_memory(&evidence))
        explain_rest(&evidence);
    Text summary = {""};
    text_append(&summary, "%s%s%s", outcome->headline, evidence.detail.text[0] ? ": " : "", evidence.detail.text);
    outcome->at_unix_s = at_unix_s;
    field_set_text(&outcome->detail, evidence.detail.text[0] ? evidence.detail.text : NULL);
    field_set_text(&outcome->summary, summary.text);
    return outcome;
}

Record *post_mortem_complete(Record *record) {
    if (record && !record->outcome && (record->state == JOB_FINISHED || record_has_status(record)))
        record->outcome =
            post_mortem(record, &record->figures,
                        isnan(record->finished_unix_s) ? record->started_unix_s + record->figures.elapsed_s
                                                       : record->finished_unix_s);
    return record;
}

void post_mortem_of_unwatched(Record *record) {
    if (record->outcome)
        return;
    record->outcome =
        post_mortem(record, &record->figures, record->started_unix_s + fmax(record->figures.elapsed_s, 0));
    if (record->outcome->kind != OUTCOME_UNKNOWN)
        return;
    Outcome *outcome = record->outcome;
    Text detail = {""}, summary = {""};
    text_append(&detail, "%s%sit ended while no daemon was watching, so its status is not known", outcome->detail ?: "",
                outcome->detail ? "; " : "");
    field_set_text(&outcome->headline, "was last seen");
    text_append(&summary, "%s: %s", outcome->headline, detail.text);
    field_set_text(&outcome->detail, detail.text);
    field_set_text(&outcome->summary, summary.text);
}

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/replay/chart.h"
#include "cli/verdict.h"
#include "proc/machine.h"
#include "record/evidence.h"

typedef struct Replay {
    const Arguments *arguments;
    Monitor *monitor;
    Ladder ladder;
    Series series;
    size_t samples;
    double running_t;
    int verdict; /* the last one printed */
} Replay;

/* By hand, and in whole milliseconds: a JSON tree, or even printf, costs more than the detector does. */
static char *put_seconds(char *out, double seconds) {
    if (isnan(seconds))
        return stpcpy(out, "null");
    char digits[32], *first = digits + sizeof digits;
    *--first = '\0';
    long long rest = llround(fmin(fabs(seconds), 1e15) * 1000);
    for (int place = 0; rest > 0 || place < 4; place++, rest /= 10) {
        if (place == 3)
            *--first = '.';
        *--first = (char)('0' + rest % 10);
    }
    return stpcpy(stpcpy(out, seconds < 0 ? "-" : ""), first);
}

static void print_json(const Row *row, const Resource *urgent, Action action) {
    const Assessment *assessment = &urgent->detector.assessment;
    char line[256], *end = put_seconds(stpcpy(line, "{\"t\":"), row->t);
    end = stpcpy(stpcpy(end, ",\"verdict\":\""), verdict_name(assessment->verdict));
    end = put_seconds(stpcpy(end, "\",\"eta_s\":"), assessment->forecast.eta_s);
    end = put_seconds(stpcpy(end, ",\"eta_low_s\":"), assessment->forecast.eta_low_s);
    end = put_seconds(stpcpy(end, ",\"eta_high_s\":"), assessment->forecast.eta_high_s);
    if (action >= ACTION_CHECKPOINT)
        end = stpcpy(stpcpy(stpcpy(end, ",\"action\":\""), action_name(action)), "\"}\n");
    else
        end = stpcpy(end, ",\"action\":null}\n");
    fwrite_unlocked(line, 1, (size_t)(end - line), stdout);
}

static void print_changes(Replay *replay, const Row *row, const Resource *urgent, Decision decision) {
    Verdict verdict = urgent->detector.assessment.verdict;
    if ((int)verdict != replay->verdict) {
        printf("%10s  %-10s %s", duration_phrase(row->t).text, verdict_name(verdict),
               evidence_amount(urgent, urgent->used).text);
        if (verdict >= VERDICT_GROWING)
            printf("; it %s", evidence_headline(urgent, false).text);
        if (verdict_is_alarm(verdict))
            printf("\n%23s%s", "", evidence_reasons(urgent).text);
        putchar('\n');
    }
    replay->verdict = (int)verdict;
    const Resource *subject = replay->ladder.subject ?: replay->monitor->resources;
    if (decision.action != ACTION_NONE)
        printf("%10s  %-10s %s%s (%s)\n", duration_phrase(row->t).text, action_name(decision.action),
               evidence_amount(subject, subject->used).text, evidence_place(subject).text,
               reason_name(decision.reason));
}

static void play(Replay *replay, const Row *row) {
    Reading reading = row_to_reading(row);
    reading.t = replay->running_t = fmax(reading.t, replay->running_t);
    for (size_t i = 0; i < row->gpu_count; i++) {
        Resource *gpu = replay->monitor->gpus[i];
        gpu->limit = limit_resolve(replay->arguments->options.gpu_limit, NAN);
        monitor_bound_tensors(gpu, row->gpus[i].held - row->gpus[i].allocated - row->gpus[i].cached, NAN);
    }
    row_feed(row, &reading, replay->monitor);
    Situation situation = {.t = row->t,
                           .next_look_s = replay->monitor->resources[RESOURCE_MEMORY].detector.interval_s,
                           .exact = true,
                           .can_throttle = true,
                           .can_checkpoint = true,
                           .machine_room = INFINITY};
    Decision decision = ladder_decide(&replay->ladder, &replay->arguments->options.policy, replay->monitor, &situation);
    const Resource *urgent = monitor_most_urgent(replay->monitor);
    if (replay->arguments->json)
        print_json(row, urgent, decision.action);
    else
        print_changes(replay, row, urgent, decision);
    if (!replay->arguments->json || gate_is_set(&replay->arguments->gate))
        series_add(&replay->series, row);
    replay->samples++;
}

static void print_ending(const Replay *replay) {
    const Resource *memory = &replay->monitor->resources[RESOURCE_MEMORY],
                   *urgent = monitor_most_urgent(replay->monitor);
    putchar('\n');
    chart_print(&replay->series, -1, memory->limit);
    for (size_t i = 0; i < replay->monitor->gpu_count; i++) {
        const Resource *gpu = replay->monitor->gpus[i];
        printf("\nGPU %s, peak %s:\n", gpu->device.text, isnan(gpu->peak) ? "unknown" : size_phrase(gpu->peak).text);
        chart_print(&replay->series, (int)i, gpu->limit);
    }
    printf("\n%zu samples, peak %s. At the end it %s.\nEvidence: %s.\n", replay->samples,
           size_phrase(memory->peak).text, evidence_headline(urgent, false).text, evidence_reasons(urgent).text);
}

int command_replay(Arguments *arguments, Error *error) {
    const char *path = arguments->words[0];
    AUTO_FCLOSE FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    if (!file)
        return error_set(error, -EIO, "cannot read %.200s: %s", path, strerror(errno));
    if (arguments->options.gpu_limit.share > 0)
        return error_set(error, -EINVAL,
                         "--gpu-limit: a table does not say how large the GPU is; give a size, like 40G");
    Supply machine = {0};
    if (arguments->options.limit.share > 0)
        machine_read_supply(&machine);
    CLEANUP(reader_destroy) Reader *reader = reader_create(file, &arguments->table);
    CLEANUP(monitor_destroy) Monitor *monitor = monitor_create();
    monitor->resources[RESOURCE_MEMORY].limit = limit_resolve(arguments->options.limit, machine.total);
    Replay replay = {.arguments = arguments, .monitor = monitor, .running_t = -INFINITY, .verdict = -1};
    int r;
    for (Row row; (r = reader_next(reader, &row, error)) > 0;) {
        reader_place_gpus(reader, monitor);
        play(&replay, &row);
    }
    if (r == 0 && !arguments->json)
        print_ending(&replay);
    fflush(stdout);
    bool has_alarm = monitor_most_urgent(monitor)->detector.assessment.verdict == VERDICT_LEAK;
    int status = r == 0 && gate_is_set(&arguments->gate) ? verdict_on_series(&arguments->gate, &replay.series, monitor,
                                                                             monitor->resources->peak, has_alarm, NULL)
                                                         : EXIT_SUCCESS;
    series_finish(&replay.series);
    if (r == 0 && monitor->gpu_count == 0 && arguments->options.gpu_limit.bytes > 0)
        log_line("%s: --gpu-limit had no effect, since there is no column like gpu_0_kb; --limit is for --mem-column",
                 path);
    if (r == 0 && reader_skipped(reader) > 0)
        log_line("%s: rows with no figure for memory were skipped: %zu", path, reader_skipped(reader));
    if (r == 0 && reader_has_left_out_children(reader))
        log_line("%s: only the MEM lines were read; they count child processes only with mprof's --include-children",
                 path);
    return r < 0 ? error_set(error, -EIO, "%.200s: %s", path, error->text) : status;
}

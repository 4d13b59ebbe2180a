#include "cli/arguments.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "config/configuration.h"
#include "record/breakdown.h"
#include "record/receiver.h"

#define FIRST_CODE 256
#define MAX_RESTARTS 100000

typedef struct Flag {
    const char *name, *value; /* `value` is NULL for a switch */
    FlagGroup group;
    const char *help;
    size_t
        field; /* the bool or text that it sets; 0 if it is not that simple. Of a job option: its place in the table */
} Flag;

#define SETS(name) offsetof(Arguments, name)

#define MAX_FLAGS 96

/* The job options' own come from their table. */
static const Flag other_flags[] = {
    {"no-dry-run", NULL, FLAGS_JOB, "end a dry run", 0},
    {"notify", "URL", FLAGS_NOTIFY, "post each alert to this webhook (slack+URL for Slack's format)", 0},
    {"notify-command", "TEXT", FLAGS_NOTIFY, "run this shell command on each alert", 0},
    {"recorder", NULL, FLAGS_ENV, "have that Python measure where it allocates, too", SETS(recorder)},
    {"test-notify", NULL, FLAGS_DOCTOR, "send a test notice to each receiver", SETS(test_notify)},
    {"unit", "NAME", FLAGS_WATCH, "watch a systemd unit, and not a PID", SETS(unit)},
    {"cgroup", "PATH", FLAGS_WATCH, "watch a cgroup, and not a PID", SETS(cgroup)},
    {"tell", NULL, FLAGS_WATCH, "go on printing its alerts and actions on standard error", SETS(tell)},
    {"watch", NULL, FLAGS_LIST, "keep the list up to date, the most urgent first", SETS(live)},
    {"user", "NAME", FLAGS_LIST, "only this user's jobs", SETS(user)},
    {"label", "KEY=VALUE", FLAGS_LIST, "only jobs with this label", 0},
    {"sort", "ORDER", FLAGS_LIST, "by start, end, name, user, peak, memory, limit or urgency", SETS(sort)},
    {"since", "TIME", FLAGS_SINCE, "leave out what came before: 7d, yesterday, 2026-03-01", 0},
    {"by", "WHAT", FLAGS_USAGE, "a row for each user (the default), name or label:KEY", SETS(by)},
    {"csv", NULL, FLAGS_USAGE, "print CSV", SETS(csv)},
    {"steps", "N", FLAGS_SIZE, "for a run of this many steps", SETS(steps)},
    {"for", "TIME", FLAGS_SIZE, "or for one of this length", SETS(duration)},
    {"html", NULL, FLAGS_EXPORT, "print the job's page as one self-contained file", SETS(html)},
    {"pprof", NULL, FLAGS_EXPORT, "print what held its memory at the peak, as a profile for pprof", SETS(pprof)},
    {"at", "WHEN", FLAGS_AT, "the moment whose memory is meant: now, peak or end", SETS(at)},
    {"watch", NULL, FLAGS_TOP, "keep it up to date until the job ends", SETS(live)},
    {"restart", "N", FLAGS_RUN, "start it again, up to N times, when it is ended for memory", 0},
    {"requeue", "N", FLAGS_RUN, "have Slurm requeue it, up to N times, when it is ended for memory", 0},
    {"report", "FILE", FLAGS_RUN, "write the job to FILE as JSON, or as a page if it ends in .html", SETS(report)},
    {"no-probe", NULL, FLAGS_RUN, "do not load the probe that names the leaking line in Python", SETS(no_probe)},
    {"native", NULL, FLAGS_RUN, "name the function that allocates, also in C, C++ and Rust", SETS(native)},
    {"attach", NULL, FLAGS_ATTACH, "load the probe into its running Pythons, to name the line", SETS(attach)},
    {"explain-peak", NULL, FLAGS_RUN, "name the lines that raised the peak, even if nothing leaks", SETS(explain_peak)},
    {"quiet", NULL, FLAGS_RUN, "print only alerts, actions and warnings", SETS(quiet)},
    {"baseline", "FILE", FLAGS_RUN, "exit with 120 if peak or growth is worse than in this saved report",
     SETS(baseline)},
    {"margin", "PERCENT", FLAGS_RUN, "by more than this (default 10%)", 0},
    {"fail-on-leak", NULL, FLAGS_GATE, "exit with 120 if memory grew all through the run", SETS(gate.fails_on_leak)},
    {"max-growth", "RATE", FLAGS_GATE, "or faster than this: 10K/step, 1M/s", 0},
    {"max-peak", "SIZE", FLAGS_GATE, "or if its peak was above this", 0},
    {"warmup", "TIME", FLAGS_GATE, "what those leave out at the start: 30s or 100steps", 0},
    {"time-column", "NAME", FLAGS_TABLE, "the column of seconds or timestamps (default t)", 0},
    {"time-unit", "UNIT", FLAGS_TABLE, "ms, s, min or h, if its title does not say", 0},
    {"mem-column", "NAME", FLAGS_TABLE, "the column of memory (default mem_kb)", 0},
    {"mem-unit", "UNIT", FLAGS_TABLE, "B, KiB, MiB or GiB, if its title or cells do not say", 0},
    {"decimal-mark", "MARK", FLAGS_TABLE, "a point or a comma, if no number shows which", 0},
    {"where", "NAME=VALUE", FLAGS_TABLE, "read only the rows with this value in this column", 0},
    {"all", NULL, FLAGS_ALL, "include what ended more than a day ago", SETS(all)},
    {"job", "JOB", FLAGS_STEP, "the job to count for (default: the one that this command runs in)", SETS(job)},
    {"timeout", "TIME", FLAGS_TIMEOUT, "give up after this long", 0},
    {"json", NULL, FLAGS_JSON, "print JSON", SETS(json)},
};

/* The flags of those groups. It ends with one that has no name. */
static const Flag *list_flags(unsigned groups) {
    static OptionFlag names[MAX_FLAGS];
    static Flag flags[MAX_FLAGS + 1];
    size_t count = 0;
    for (const Option *option = option_table; option->key && groups & FLAGS_JOB; option++) {
        if (!(option->scopes & SCOPE_OWNER))
            continue;
        names[count] = option_flag(option);
        flags[count] =
            (Flag){names[count].name, names[count].value, FLAGS_JOB, option->help, (size_t)(option - option_table)};
        count++;
    }
    assert(count + COUNT_OF(other_flags) <= MAX_FLAGS);
    for (size_t i = 0; i < COUNT_OF(other_flags); i++)
        if (other_flags[i].group & groups)
            flags[count++] = other_flags[i];
    flags[count] = (Flag){0};
    return flags;
}

void arguments_print_help(unsigned groups) {
    for (const Flag *flag = list_flags(groups); flag->name; flag++) {
        Text usage = {""};
        text_append(&usage, "--%s %s", flag->name, flag->value ?: "");
        printf("  %-27s %s\n", usage.text, flag->help);
    }
}

static int take_label(json_t *settings, const char *text, Error *error) {
    const char *equals = strchr(text, '=');
    if (!equals)
        return error_set(error, -EINVAL, "'%.60s' is not KEY=VALUE", text);
    AUTO_FREE char *key = must(strndup(text, (size_t)(equals - text)));
    json_auto_t *valid_key = json_text(key);
    json_auto_t *label = json_pack("{s:{s:o}}", "labels", json_string_value(valid_key), json_text(equals + 1));
    return json_object_update_recursive(settings, label);
}

static int take_job_flag(Arguments *arguments, const Flag *flag, const char *value, Error *error) {
    const Option *option = &option_table[flag->field];
    json_t *settings = arguments->settings;
    if (strcmp(flag->name, "no-dry-run") == 0)
        return json_object_set_new(settings, "dry_run", json_false());
    if (option->type == OPTION_LABELS)
        return take_label(settings, value, error);
    if (option->type == OPTION_COMMAND)
        arguments->checkpoint_command = value;
    return json_object_set_new(settings, option->key,
                               flag->value && option->type != OPTION_COMMAND ? json_text(value) : json_true());
}

static int take_table_flag(ReaderOptions *table, const char *name, char *value, Error *error) {
    if (strcmp(name, "time-column") == 0)
        table->time_column = value;
    else if (strcmp(name, "mem-column") == 0)
        table->memory_column = value;
    else if (strcmp(name, "time-unit") == 0 && (table->time_unit_s = duration_unit_seconds(value)) == 0)
        return error_set(error, -EINVAL, "'%.60s' is not one of ns, us, ms, s, min, h", value);
    else if (strcmp(name, "mem-unit") == 0 && (table->memory_unit_bytes = size_unit_bytes(value)) == 0)
        return error_set(error, -EINVAL, "'%.60s' is not one of B, KiB, MiB, GiB, TiB", value);
    if (strcmp(name, "decimal-mark") == 0 && (value[1] || !strchr(".,", table->decimal_mark = *value)))
        return error_set(error, -EINVAL, "'%.60s' is not '.' or ','", value);
    if (strcmp(name, "where") != 0)
        return 0;
    table->key_column = strsep(&value, "=");
    table->key_value = value;
    return value ? 0 : error_set(error, -EINVAL, "'%.60s' is not NAME=VALUE", table->key_column);
}

/* An address is a secret, and `ps` shows our arguments to everybody. */
static int take_receiver(Arguments *arguments, bool is_address, char *value, Error *error) {
    int r = receiver_add(arguments->receivers, is_address ? "webhook" : "shell", value, error);
    if (is_address)
        memset(value, '*', strlen(value));
    return r;
}

static int take_percentage(const char *text, double *ret_share, Error *error) {
    char *rest;
    *ret_share = strtod(text, &rest) / 100;
    return rest > text && strcmp(rest + strspn(rest, " "), "%") == 0 && *ret_share >= 0 && *ret_share <= 100
               ? 0
               : error_set(error, -EINVAL, "'%.60s' is not a percentage from 0%% to 10000%%; write it like 10%%", text);
}

static int take_flag(Arguments *arguments, const Flag *flag, char *value, Error *error) {
    const char *name = flag->name;
    if (flag->value && !*value)
        return error_set(error, -EINVAL, "its value is empty");
    if (flag->group == FLAGS_JOB)
        return take_job_flag(arguments, flag, value, error);
    if (flag->group == FLAGS_TABLE)
        return take_table_flag(&arguments->table, name, value, error);
    if (flag->group == FLAGS_NOTIFY)
        return take_receiver(arguments, strcmp(name, "notify") == 0, value, error);
    if (strcmp(name, "restart") == 0)
        return integer_parse(value, 0, MAX_RESTARTS, &arguments->restarts, error);
    if (strcmp(name, "requeue") == 0)
        return integer_parse(value, 0, MAX_RESTARTS, &arguments->requeues, error);
    if (strcmp(name, "max-growth") == 0)
        return gate_parse_growth(value, &arguments->gate, error);
    if (strcmp(name, "max-peak") == 0)
        return size_parse(value, &arguments->gate.max_peak, error);
    if (strcmp(name, "warmup") == 0)
        return gate_parse_warmup(value, &arguments->gate, error);
    if (strcmp(name, "label") == 0)
        return take_label(arguments->settings, value, error);
    if (strcmp(name, "since") == 0)
        return moment_parse(value, clock_unix_s(), &arguments->since_unix_s, error);
    if (strcmp(name, "margin") == 0)
        return take_percentage(value, &arguments->margin, error);
    if (strcmp(name, "timeout") == 0)
        return duration_parse(value, &arguments->timeout_s, error);
    if (strcmp(name, "at") == 0 && text_find(value, moment_names, MOMENTS) < 0)
        return error_set(error, -EINVAL, "'%.60s' is not one of now, peak, end", value);
    void *field = (char *)arguments + flag->field;
    if (flag->value)
        *(const char **)field = value;
    else
        *(bool *)field = true;
    if (arguments->no_probe && arguments->explain_peak)
        return error_set(error, -EINVAL, "--explain-peak needs the probe, which --no-probe turns off");
    return 0;
}

int arguments_parse(int argc, char **argv, unsigned groups, Arguments *ret, Error *error) {
    const Flag *flags = list_flags(groups);
    struct option options[MAX_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    for (size_t i = 0; flags[i].name; i++)
        options[i + 1] = (struct option){flags[i].name, flags[i].value != NULL, NULL, FIRST_CODE + (int)i};

    *ret = (Arguments){.settings = json_object(),
                       .receivers = json_array(),
                       .timeout_s = INFINITY,
                       .gate.warmup = NAN,
                       .since_unix_s = NAN,
                       .margin = NAN};
    ret->typed = must(calloc((size_t)argc + 1, sizeof *ret->typed));
    for (int i = 0; i < argc; i++)
        ret->typed[i] = must(strdup(argv[i]));
    for (int code; (code = getopt_long(argc, argv, groups & FLAGS_RUN ? "+:h" : ":h", options, NULL)) >= 0;) {
        if (code == 'h') {
            ret->help = true;
            return 0;
        }
        if (code == ':')
            return error_set(error, -EINVAL, "%.60s needs a value", argv[optind - 1]);
        if (code < FIRST_CODE && optopt > 0 && optopt < FIRST_CODE)
            return error_set(error, -EINVAL, "unknown option -%c; try `leakbrake %s --help`", optopt, argv[0]);
        if (code < FIRST_CODE)
            return error_set(error, -EINVAL, "unknown option %.60s; try `leakbrake %s --help`", argv[optind - 1],
                             argv[0]);
        const Flag *flag = &flags[code - FIRST_CODE];
        if (take_flag(ret, flag, optarg ?: (char[]){""}, error) < 0)
            return error_set(error, -EINVAL, "--%s: %s", flag->name, error->text);
    }
    if (!isnan(ret->gate.warmup) && !ret->gate.fails_on_leak && ret->gate.max_growth == 0)
        return error_set(error, -EINVAL, "--warmup needs --fail-on-leak or --max-growth");
    ret->gate.has_baseline = ret->baseline != NULL;
    if (!isnan(ret->margin) && !ret->baseline)
        return error_set(error, -EINVAL, "--margin needs --baseline");
    if (ret->explain_peak && json_get_flag(ret->settings, "no_recorder"))
        return error_set(error, -EINVAL, "--explain-peak needs the recorder, which --no-recorder turns off");
    if ((ret->native || ret->attach) && (ret->no_probe || json_get_flag(ret->settings, "no_recorder")))
        return error_set(error, -EINVAL, "--%s needs the recorder, which --no-%s turns off",
                         ret->native ? "native" : "attach", ret->no_probe ? "probe" : "recorder");
    if (gate_is_set(&ret->gate) && ret->restarts > 0)
        return error_set(error, -EINVAL, "--restart would hide from the gate what it is there to find");
    ret->words = argv + optind;
    ret->word_count = argc - optind;
    return 0;
}

int arguments_add_defaults(Arguments *arguments, Error *error) {
    CLEANUP(config_destroy) Config *config = NULL;
    if (config_load(config_path_of_user().text, false, &config, error) < 0)
        return -EINVAL;
    const char *key;
    json_t *value;
    json_object_foreach (config->defaults, key, value)
        if (option_find(key, SCOPE_OWNER) && !json_object_get(arguments->settings, key))
            json_object_set(arguments->settings, key, value);
    if (arguments->native || arguments->attach) /* the command line comes first */
        json_object_del(arguments->settings, "no_recorder");
    json_array_extend(arguments->receivers, config->receivers);
    return 0;
}

void arguments_finish(Arguments *arguments) {
    json_decref(arguments->settings);
    json_decref(arguments->receivers);
    for (char **word = arguments->typed; *word; word++)
        free(*word);
    free(arguments->typed);
}

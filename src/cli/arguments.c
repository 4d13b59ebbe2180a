#include "cli/arguments.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

#define FIRST_CODE 256
#define MOST_RESTARTS 100000

typedef struct Flag {
    const char *name, *value; /* `value` is NULL for a switch */
    FlagGroup group;
    const char *help;
} Flag;

static const Flag flags[] = {
    {"limit", "SIZE", FLAGS_JOB, "the most memory that the job may hold: 16G, 512M, 80% or none"},
    {"gpu-limit", "SIZE", FLAGS_JOB, "the same for each GPU that it uses; 80% is of that GPU"},
    {"on-leak", "ACTION", FLAGS_JOB, "alert (default), throttle, pause or terminate"},
    {"on-limit", "ACTION", FLAGS_JOB, "terminate (default), pause, kill or alert"},
    {"grace", "TIME", FLAGS_JOB, "time to save, and time between TERM and KILL (default 30s)"},
    {"checkpoint-signal", "SIGNAL", FLAGS_JOB, "ask the job to save with this signal, such as USR1"},
    {"checkpoint-command", "TEXT", FLAGS_JOB, "or with this shell command"},
    {"checkpoint-lead", "TIME", FLAGS_JOB, "ask when this much time is left (default 60s)"},
    {"hard-limit", NULL, FLAGS_JOB, "add a kernel limit 5% above --limit (needs systemd)"},
    {"dry-run", NULL, FLAGS_JOB, "decide and report, but do nothing"},
    {"no-dry-run", NULL, FLAGS_JOB, "end a dry run"},
    {"name", "TEXT", FLAGS_JOB, "what to call the job (default: its script)"},
    {"label", "KEY=VALUE", FLAGS_JOB, "a label of your own; may be repeated"},
    {"restart", "N", FLAGS_RUN, "start it again, up to N times, when it is ended for memory"},
    {"report", "FILE", FLAGS_RUN, "write the job to FILE as JSON when it ends"},
    {"no-probe", NULL, FLAGS_RUN, "do not load the probe that names the leaking line in Python"},
    {"explain-peak", NULL, FLAGS_RUN, "name the lines that raised the peak, even if nothing leaks"},
    {"quiet", NULL, FLAGS_RUN, "print only alerts, actions and warnings"},
    {"time-column", "NAME", FLAGS_TABLE, "the column of seconds or timestamps (default t)"},
    {"time-unit", "UNIT", FLAGS_TABLE, "ms, s, min or h, if its title does not say"},
    {"mem-column", "NAME", FLAGS_TABLE, "the column of memory (default mem_kb)"},
    {"mem-unit", "UNIT", FLAGS_TABLE, "B, KiB, MiB or GiB, if its title or cells do not say"},
    {"where", "NAME=VALUE", FLAGS_TABLE, "read only the rows with this value in this column"},
    {"all", NULL, FLAGS_ALL, "include what ended more than a day ago"},
    {"job", "JOB", FLAGS_STEP, "the job to count for (default: the one that this command runs in)"},
    {"timeout", "TIME", FLAGS_TIMEOUT, "give up after this long"},
    {"json", NULL, FLAGS_JSON, "print JSON"},
};

void arguments_print_help(unsigned groups) {
    for (const Flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        Text usage = {""};
        text_append(&usage, "--%s %s", flag->name, flag->value ?: "");
        if (flag->group & groups)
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
    const char *name = flag->name;
    json_t *settings = arguments->settings;
    if (strcmp(name, "label") == 0)
        return take_label(settings, value, error);
    if (strcmp(name, "no-dry-run") == 0)
        return json_object_set_new(settings, "dry_run", json_false());
    bool is_command = strcmp(name, "checkpoint-command") == 0;
    if (is_command)
        arguments->checkpoint_command = value;
    char key[32];
    snprintf(key, sizeof key, "%s", name);
    for (char *mark; (mark = strchr(key, '-'));)
        *mark = '_';
    return json_object_set_new(settings, key, flag->value && !is_command ? json_text(value) : json_true());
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
    if (strcmp(name, "where") != 0)
        return 0;
    table->key_column = strsep(&value, "=");
    table->key_value = value;
    return value ? 0 : error_set(error, -EINVAL, "'%.60s' is not NAME=VALUE", table->key_column);
}

static int take_flag(Arguments *arguments, const Flag *flag, char *value, Error *error) {
    const char *name = flag->name;
    if (flag->value && !*value)
        return error_set(error, -EINVAL, "its value is empty");
    if (flag->group == FLAGS_JOB)
        return take_job_flag(arguments, flag, value, error);
    if (flag->group == FLAGS_TABLE)
        return take_table_flag(&arguments->table, name, value, error);
    if (strcmp(name, "restart") == 0)
        return integer_parse(value, 0, MOST_RESTARTS, &arguments->restarts, error);
    if (strcmp(name, "timeout") == 0)
        return duration_parse(value, &arguments->timeout_s, error);
    if (strcmp(name, "report") == 0)
        arguments->report = value;
    if (strcmp(name, "job") == 0)
        arguments->job = value;
    arguments->quiet = arguments->quiet || strcmp(name, "quiet") == 0;
    arguments->no_probe = arguments->no_probe || strcmp(name, "no-probe") == 0;
    arguments->explain_peak = arguments->explain_peak || strcmp(name, "explain-peak") == 0;
    if (arguments->no_probe && arguments->explain_peak)
        return error_set(error, -EINVAL, "--explain-peak needs the probe, which --no-probe turns off");
    arguments->all = arguments->all || strcmp(name, "all") == 0;
    arguments->json = arguments->json || strcmp(name, "json") == 0;
    return 0;
}

int arguments_parse(int argc, char **argv, unsigned groups, Arguments *ret, Error *error) {
    struct option options[COUNT_OF(flags) + 2] = {{"help", no_argument, NULL, 'h'}};
    for (size_t i = 0, count = 1; i < COUNT_OF(flags); i++)
        if (flags[i].group & groups)
            options[count++] = (struct option){flags[i].name, flags[i].value != NULL, NULL, FIRST_CODE + (int)i};

    *ret = (Arguments){.settings = json_object(), .timeout_s = INFINITY};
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
    ret->words = argv + optind;
    ret->word_count = argc - optind;
    return 0;
}

void arguments_finish(Arguments *arguments) {
    json_decref(arguments->settings);
}

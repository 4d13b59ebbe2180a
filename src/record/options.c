#include "record/options.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define DEFAULT_GRACE_S 30
#define DEFAULT_LEAD_S 60

const char *const response_names[] = {"alert", "throttle", "pause", "terminate", "kill", "interrupt", NULL};
#define RESPONSE_COUNT (COUNT_OF(response_names) - 1)

static const JobOptions usual_options = {.policy = {.on_leak = RESPONSE_ALERT,
                                                    .on_limit = RESPONSE_TERMINATE,
                                                    .grace_s = DEFAULT_GRACE_S,
                                                    .checkpoint_lead_s = DEFAULT_LEAD_S}};

const char *response_name(Response response) {
    return response_names[response];
}

double limit_resolve(Size limit, double total_bytes) {
    double bytes = limit.share > 0 ? size_resolve(limit, total_bytes) : limit.bytes;
    return bytes > 0 ? bytes : INFINITY;
}

bool limit_is_below(Size limit, Size other, double total_bytes) {
    bool are_mixed = (limit.share > 0 && other.bytes > 0) || (limit.bytes > 0 && other.share > 0);
    double total = total_bytes > 0 ? total_bytes : GIB;
    return (total_bytes > 0 || !are_mixed) && limit_resolve(limit, total) < limit_resolve(other, total);
}

#define ONE(response) (1U << RESPONSE_##response)
#define ON_LEAK (ONE(ALERT) | ONE(THROTTLE) | ONE(PAUSE) | ONE(TERMINATE))
#define AT_RESERVE (ONE(ALERT) | ONE(PAUSE) | ONE(TERMINATE) | ONE(KILL))
#define ON_LIMIT (AT_RESERVE | ONE(INTERRUPT))

static int parse_response(const char *text, unsigned allowed, Response *ret, Error *error) {
    int found = text_find(text, response_names, RESPONSE_COUNT);
    if (found >= 0 && allowed >> found & 1) {
        *ret = (Response)found;
        return 0;
    }
    Text names = {""};
    for (size_t i = 0; i < RESPONSE_COUNT; i++)
        if (allowed >> i & 1)
            text_append(&names, "%s%s", names.text[0] ? ", " : "", response_names[i]);
    return error_set(error, -EINVAL, "'%.60s' is not one of %s", text, names.text);
}

static int parse_checkpoint_signal(const char *text, int *ret, Error *error) {
    int r = strcasecmp(text, "none") == 0 ? 0 : signal_parse(text, ret, error);
    if (r >= 0 && (*ret == SIGKILL || *ret == SIGSTOP))
        return error_set(error, -EINVAL, "no program can handle %s", signal_phrase(*ret).text);
    return r;
}

static int parse_limit(const char *text, Size *ret, Error *error) {
    return strcasecmp(text, "none") == 0 ? 0 : size_parse(text, ret, error);
}

static int check_name(const char *text, Error *error) {
    if (!*text || strlen(text) > JOB_MAX_NAME)
        return error_set(error, -EINVAL, "it must be text of 1 to %d bytes", JOB_MAX_NAME);
    return 0;
}

static int check_labels(json_t *labels, Error *error) {
    const char *key;
    json_t *value;
    if (!json_is_object(labels) || json_object_size(labels) > JOB_MAX_LABELS)
        return error_set(error, -EINVAL, "a job takes at most %d, each a key and a value", JOB_MAX_LABELS);
    json_object_foreach (labels, key, value)
        if (check_name(key, error) < 0 || !json_is_string(value) || json_string_length(value) > JOB_MAX_NAME)
            return error_set(error, -EINVAL, "a key must be text of 1 to %d bytes, and its value no longer",
                             JOB_MAX_NAME);
    return 0;
}

static int parse_flag(const json_t *value, bool *ret, Error *error) {
    *ret = json_is_true(value);
    return json_is_boolean(value) ? 0 : error_set(error, -EINVAL, "it must be true or false");
}

/* In JSON, a plain number is bytes or seconds. */
static Phrase number_as_text(const char *key, const json_t *value) {
    Phrase number;
    snprintf(number.text, sizeof number.text, "%.*f%s", json_is_integer(value) ? 0 : 3, json_number_value(value),
             strstr(key, "limit") ? "B" : "");
    return number;
}

static int parse_setting(const char *key, json_t *value, JobOptions *options, Error *error) {
    Phrase number = number_as_text(key, value);
    const char *text = json_is_number(value) ? number.text : json_is_null(value) ? "none" : json_string_value(value) ?: "";
    Policy *policy = &options->policy;
    if (strcmp(key, "name") == 0)
        return check_name(json_string_value(value) ?: "", error);
    if (strcmp(key, "labels") == 0)
        return check_labels(value, error);
    if (strcmp(key, "limit") == 0)
        return parse_limit(text, &options->limit, error);
    if (strcmp(key, "gpu_limit") == 0)
        return parse_limit(text, &options->gpu_limit, error);
    if (strcmp(key, "on_leak") == 0)
        return parse_response(text, ON_LEAK, &policy->on_leak, error);
    if (strcmp(key, "on_limit") == 0)
        return parse_response(text, ON_LIMIT, &policy->on_limit, error);
    if (strcmp(key, "grace") == 0)
        return duration_parse(text, &policy->grace_s, error);
    if (strcmp(key, "checkpoint_lead") == 0)
        return duration_parse(text, &policy->checkpoint_lead_s, error);
    if (strcmp(key, "checkpoint_signal") == 0)
        return parse_checkpoint_signal(text, &options->checkpoint_signal, error);
    if (strcmp(key, "checkpoint_command") == 0)
        return parse_flag(value, &options->checkpoint_command, error);
    if (strcmp(key, "hard_limit") == 0)
        return parse_flag(value, &options->hard_limit, error);
    if (strcmp(key, "dry_run") == 0)
        return parse_flag(value, &options->dry_run, error);
    return error_set(error, -EINVAL, "there is no such setting");
}

static int check_hard_limit(const JobOptions *options, Error *error) {
    const Policy *policy = &options->policy;
    const char *conflict = options->dry_run                         ? "--dry-run"
                           : policy->on_limit == RESPONSE_ALERT     ? "--on-limit alert"
                           : policy->on_limit == RESPONSE_PAUSE     ? "--on-limit pause"
                           : policy->on_limit == RESPONSE_INTERRUPT ? "--on-limit interrupt"
                           : policy->on_leak == RESPONSE_PAUSE      ? "--on-leak pause"
                                                                    : NULL;
    if (conflict)
        return error_set(error, -EINVAL, "--hard-limit lets the kernel kill the job, so it cannot go with %s",
                         conflict);
    if (isinf(limit_resolve(options->limit, GIB)))
        return error_set(error, -EINVAL, "--hard-limit needs a --limit to stand above");
    return 0;
}

static int parse_term(const char *key, json_t *value, JobOptions *options, double *max_grace_s, Error *error) {
    Phrase number = number_as_text(key, value);
    const char *text = json_is_number(value) ? number.text : json_string_value(value) ?: "none";
    bool is_none = strcasecmp(text, "none") == 0;
    Policy *policy = &options->policy;
    if (strcmp(key, "max_limit") == 0)
        return parse_limit(text, &options->max_limit, error);
    if (strcmp(key, "max_gpu_limit") == 0)
        return parse_limit(text, &options->max_gpu_limit, error);
    if (strcmp(key, "max_grace") == 0)
        return is_none ? 0 : duration_parse(text, max_grace_s, error);
    if (strcmp(key, "max_gpu_pause") == 0) {
        policy->bounds_gpu_pause = !is_none;
        return is_none ? 0 : duration_parse(text, &policy->max_gpu_pause_s, error);
    }
    if (strcmp(key, "at_reserve") != 0)
        return parse_setting(key, value, options, error);
    policy->overrules_at_reserve = !is_none;
    return is_none ? 0 : parse_response(text, AT_RESERVE, &policy->at_reserve, error);
}

int job_options_check(const char *key, const char *value, Error *error) {
    json_auto_t *text = json_text(value);
    return parse_term(key, text, &(JobOptions){0}, &(double){0}, error);
}

bool job_options_are_bound(const JobOptions *options) {
    return isfinite(limit_resolve(options->max_limit, GIB)) || isfinite(limit_resolve(options->max_gpu_limit, GIB));
}

bool job_options_enforce(const JobOptions *options) {
    return !options->dry_run && options->policy.on_limit != RESPONSE_ALERT;
}

void job_options_under_terms(json_t *settings, json_t *terms, JobOptions *ret, Text *changes) {
    json_auto_t *all = json_object();
    json_object_update(all, terms);
    json_object_update(all, settings);
    JobOptions options = usual_options;
    double max_grace_s = INFINITY;
    const char *key;
    json_t *value;
    Error ignored; /* both have been checked */
    json_object_foreach (all, key, value)
        parse_term(key, value, &options, &max_grace_s, &ignored);
    options.policy.checkpoints = options.checkpoint_signal || options.checkpoint_command;
    if (options.policy.grace_s > max_grace_s && json_object_get(settings, "grace"))
        text_append(changes, "; the grace is at most %s", duration_phrase(max_grace_s).text);
    options.policy.grace_s = fmin(options.policy.grace_s, max_grace_s);
    options.policy.has_maximum = job_options_are_bound(&options);
    if (options.policy.has_maximum && !job_options_enforce(&options)) {
        if (options.dry_run || json_object_get(settings, "on_limit"))
            text_append(changes, "; %s is not allowed under a maximum",
                        options.dry_run ? "--dry-run" : "--on-limit alert");
        options.dry_run = false;
        options.policy.on_limit =
            options.policy.on_limit == RESPONSE_ALERT ? RESPONSE_TERMINATE : options.policy.on_limit;
    }
    *ret = options;
}

int job_options_parse(json_t *settings, JobOptions *ret, Error *error) {
    JobOptions options = usual_options;
    const char *key;
    json_t *value;
    json_object_foreach (settings, key, value) {
        if (parse_setting(key, value, &options, error) >= 0)
            continue;
        char flag[64];
        text_copy_utf8(flag, sizeof flag, strcmp(key, "labels") == 0 ? "label" : key);
        for (char *mark; (mark = strchr(flag, '_'));)
            *mark = '-';
        return error_set(error, -EINVAL, "--%s: %s", flag, error->text);
    }
    options.policy.checkpoints = options.checkpoint_signal || options.checkpoint_command;
    if (options.hard_limit && check_hard_limit(&options, error) < 0)
        return -EINVAL;
    *ret = options;
    return 0;
}

#include "record/options.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define DEFAULT_GRACE_S 30
#define DEFAULT_LEAD_S 60
#define NO_RESPONSE ((Response)-1)

const char *const response_names[] = {"alert", "throttle", "pause", "terminate", "kill", "interrupt", NULL};
#define RESPONSE_COUNT (COUNT_OF(response_names) - 1)

static const JobOptions usual_options = {.max_grace_s = INFINITY,
                                         .policy = {.on_leak = RESPONSE_ALERT,
                                                    .on_limit = RESPONSE_TERMINATE,
                                                    .grace_s = DEFAULT_GRACE_S,
                                                    .checkpoint_lead_s = DEFAULT_LEAD_S,
                                                    .at_reserve = NO_RESPONSE,
                                                    .max_gpu_pause_s = INFINITY}};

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
    int r = signal_parse(text, ret, error);
    if (r >= 0 && (*ret == SIGKILL || *ret == SIGSTOP))
        return error_set(error, -EINVAL, "no program can handle %s", signal_phrase(*ret).text);
    return r;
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

static int parse_option(const Option *option, json_t *value, JobOptions *options, Error *error) {
    Phrase number; /* in JSON, a plain number is bytes or seconds */
    snprintf(number.text, sizeof number.text, "%.*f%s", json_is_integer(value) ? 0 : 3, json_number_value(value),
             option->type == OPTION_LIMIT ? "B" : "");
    const char *text = json_is_number(value) ? number.text : json_is_null(value) ? "none" : json_string_value(value) ?: "";
    bool is_none = strcasecmp(text, "none") == 0;
    void *field = (char *)options + option->offset;
    switch (option->type) {
    case OPTION_NAME:
        return check_name(json_string_value(value) ?: "", error);
    case OPTION_LABELS:
        return check_labels(value, error);
    case OPTION_SWITCH:
    case OPTION_COMMAND:
        return parse_flag(value, field, error);
    case OPTION_LIMIT:
        return is_none ? 0 : size_parse(text, field, error);
    case OPTION_TIME:
    case OPTION_MAX_TIME:
        return is_none && option->type == OPTION_MAX_TIME ? 0 : duration_parse(text, field, error);
    case OPTION_SIGNAL:
        return is_none ? 0 : parse_checkpoint_signal(text, field, error);
    case OPTION_RESPONSE:
        return is_none && !(option->scopes & SCOPE_OWNER) ? 0 : parse_response(text, option->responses, field, error);
    }
    abort();
}

/* What follows from the options that were given. */
static void complete(JobOptions *options) {
    Policy *policy = &options->policy;
    policy->checkpoints = options->checkpoint_signal || options->checkpoint_command;
    policy->bounds_gpu_pause = isfinite(policy->max_gpu_pause_s);
    policy->overrules_at_reserve = policy->at_reserve != NO_RESPONSE;
    policy->has_maximum = job_options_are_bound(options);
    if (!policy->overrules_at_reserve)
        policy->at_reserve = RESPONSE_ALERT;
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

int job_options_check(const Option *option, const char *value, Error *error) {
    json_auto_t *text = json_text(value);
    return parse_option(option, text, &(JobOptions){0}, error);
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
    const char *key;
    json_t *value;
    Error ignored; /* both have been checked */
    json_object_foreach (all, key, value) {
        const Option *option = option_find(key, SCOPE_OWNER | SCOPE_DEFAULTS);
        if (option)
            parse_option(option, value, &options, &ignored);
    }
    complete(&options);
    double max_grace_s = options.max_grace_s;
    if (options.policy.grace_s > max_grace_s && json_object_get(settings, "grace"))
        text_append(changes, "; the grace is at most %s", duration_phrase(max_grace_s).text);
    options.policy.grace_s = fmin(options.policy.grace_s, max_grace_s);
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
        const Option *option = option_find(key, SCOPE_OWNER);
        if (!option)
            return error_set(error, -EINVAL, "--%s: there is no such setting", option_flag(&(Option){.key = key}).name);
        if (parse_option(option, value, &options, error) < 0)
            return error_set(error, -EINVAL, "--%s: %s", option_flag(option).name, error->text);
    }
    complete(&options);
    if (options.hard_limit && check_hard_limit(&options, error) < 0)
        return -EINVAL;
    *ret = options;
    return 0;
}

#include "record/option_table.h"

#include <stdio.h>
#include <string.h>

#include "record/option_values.h"

#define AT(member) offsetof(JobOptions, member)
#define ANYWHERE (SCOPE_OWNER | SCOPE_DEFAULTS | SCOPE_RULE)
#define MAY(response) (1U << RESPONSE_##response)
#define ALWAYS (MAY(ALERT) | MAY(PAUSE) | MAY(TERMINATE))

const Option option_table[] = {
    {"limit", OPTION_LIMIT, ANYWHERE, AT(limit),
     .help = "the most memory that the job may hold: 16G, 512M, 80% or none"},
    {"gpu_limit", OPTION_LIMIT, ANYWHERE, AT(gpu_limit),
     .help = "the same for each GPU that it uses; 80% is of that GPU"},
    {"on_leak", OPTION_RESPONSE, ANYWHERE, AT(policy.on_leak), "alert (default), throttle, pause or terminate",
     ALWAYS | MAY(THROTTLE)},
    {"on_limit", OPTION_RESPONSE, ANYWHERE, AT(policy.on_limit), "terminate (default), pause, kill, alert or interrupt",
     ALWAYS | MAY(KILL) | MAY(INTERRUPT)},
    {"grace", OPTION_TIME, ANYWHERE, AT(policy.grace_s),
     .help = "time to save, and time between TERM and KILL (default 30s)"},
    {"checkpoint_signal", OPTION_SIGNAL, ANYWHERE, AT(checkpoint_signal),
     .help = "ask the job to save with this signal, such as USR1"},
    {"checkpoint_command", OPTION_COMMAND, SCOPE_OWNER, AT(checkpoint_command), .help = "or with this shell command"},
    {"checkpoint_lead", OPTION_TIME, ANYWHERE, AT(policy.checkpoint_lead_s),
     .help = "ask when this much time is left (default 60s)"},
    {"hard_limit", OPTION_SWITCH, SCOPE_OWNER, AT(hard_limit),
     .help = "add a kernel limit 5% above --limit (needs systemd)"},
    {"dry_run", OPTION_SWITCH, SCOPE_OWNER, AT(dry_run), .help = "decide and report, but do nothing"},
    {"no_trim", OPTION_SWITCH, SCOPE_OWNER | SCOPE_DEFAULTS, AT(no_trim), .help = "never have it give freed heap back"},
    {"no_recorder", OPTION_SWITCH, SCOPE_OWNER | SCOPE_DEFAULTS, AT(no_recorder),
     .help = "do not measure where its Python allocates"},
    {"name", OPTION_NAME, SCOPE_OWNER, .help = "what to call the job (default: its script)"},
    {"labels", OPTION_LABELS, SCOPE_OWNER, .help = "a label of your own; may be repeated"},
    {"max_limit", OPTION_LIMIT, SCOPE_DEFAULTS, .offset = AT(max_limit)},
    {"max_gpu_limit", OPTION_LIMIT, SCOPE_DEFAULTS, .offset = AT(max_gpu_limit)},
    {"max_grace", OPTION_MAX_TIME, SCOPE_DEFAULTS, .offset = AT(max_grace_s)},
    {"max_gpu_pause", OPTION_MAX_TIME, SCOPE_DEFAULTS, .offset = AT(policy.max_gpu_pause_s)},
    {"at_reserve", OPTION_RESPONSE, SCOPE_DEFAULTS, AT(policy.at_reserve), NULL, ALWAYS | MAY(KILL)},
    {0},
};

const Option *option_find(const char *key, unsigned scopes) {
    for (const Option *option = option_table; option->key; option++)
        if (option->scopes & scopes && strcmp(option->key, key) == 0)
            return option;
    return NULL;
}

OptionFlag option_flag(const Option *option) {
    static const char *const values[] = {
        [OPTION_NAME] = "TEXT", [OPTION_LABELS] = "KEY=VALUE", [OPTION_COMMAND] = "TEXT",   [OPTION_LIMIT] = "SIZE",
        [OPTION_TIME] = "TIME", [OPTION_SIGNAL] = "SIGNAL",    [OPTION_RESPONSE] = "ACTION"};
    OptionFlag flag = {.value = values[option->type]};
    snprintf(flag.name, sizeof flag.name, "%s", option->type == OPTION_LABELS ? "label" : option->key);
    for (char *mark; (mark = strchr(flag.name, '_'));)
        *mark = '-';
    return flag;
}

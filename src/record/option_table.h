/* Every job option, once. The command line, the configuration and the API all take theirs from here. */
#pragma once

#include <stddef.h>

typedef enum OptionType {
    OPTION_NAME,
    OPTION_LABELS,
    OPTION_SWITCH,
    OPTION_COMMAND, /* the text stays in the owner's process, and the daemon learns only that there is one */
    OPTION_LIMIT,
    OPTION_TIME,
    OPTION_MAX_TIME, /* may be "none" */
    OPTION_SIGNAL,
    OPTION_RESPONSE,
} OptionType;

/* Who may give it. */
typedef enum OptionScope {
    SCOPE_OWNER = 1 << 0,    /* as a flag, or in the API */
    SCOPE_DEFAULTS = 1 << 1, /* in [defaults], [group] and [user] */
    SCOPE_RULE = 1 << 2,     /* in [adopt] */
} OptionScope;

typedef struct Option {
    const char *key; /* its flag has - for _ */
    OptionType type;
    unsigned scopes;
    size_t offset;      /* in JobOptions */
    const char *help;   /* of its flag */
    unsigned responses; /* that it allows, as a mask */
} Option;

/* It ends with a NULL key. */
extern const Option option_table[];

/* NULL unless it may be given in one of those scopes. */
const Option *option_find(const char *key, unsigned scopes);

typedef struct OptionFlag {
    char name[32];
    const char *value; /* what the help calls its value; NULL for a switch */
} OptionFlag;

OptionFlag option_flag(const Option *option);

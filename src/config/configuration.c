#include "config/configuration.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "config/entries.h"
#include "record/options.h"
#include "record/receiver.h"

#define MAX_RULES 256
#define MAX_ITEMS 1024

typedef enum Section {
    IN_DAEMON = 1 << 0,
    IN_HISTORY = 1 << 1,
    IN_QUOTAS = 1 << 2,
    IN_DEFAULTS = 1 << 3,
    IN_GROUP = 1 << 4,
    IN_USER = 1 << 5,
    IN_ADOPT = 1 << 6,
    IN_NOTIFY = 1 << 7,
    IN_TERMS = IN_DEFAULTS | IN_GROUP | IN_USER,
    NAMED = IN_GROUP | IN_USER | IN_ADOPT,
} Section;

static const char *const sections[] = {"daemon", "history", "quotas", "defaults", "group", "user", "adopt", "notify"};

typedef enum Type { TEXT, PATH, FLAG, SIZE, TIME, COUNT, HOSTS, OPTION, USERS, RECEIVER } Type;

#define AT(name) offsetof(Config, name)

typedef struct Key {
    const char *name;
    Section sections;
    Type type;
    size_t field; /* where the section has one value and no more */
    int64_t max;
} Key;

static const Key keys[] = {
    {"socket", IN_DAEMON, PATH, AT(socket), 0},
    {"state_dir", IN_DAEMON, PATH, AT(state_dir), 0},
    {"listen", IN_DAEMON, TEXT, AT(listen), 0},
    {"listen_beyond_loopback", IN_DAEMON, FLAG, AT(listen_beyond_loopback), 0},
    {"allowed_hosts", IN_DAEMON, HOSTS, 0, 0},
    {"public_summary", IN_DAEMON, FLAG, AT(public_summary), 0},
    {"reserve", IN_DAEMON, SIZE, AT(reserve), 0},
    {"dry_run", IN_DAEMON | IN_ADOPT, FLAG, AT(dry_run), 0},
    {"keep_jobs", IN_HISTORY, COUNT, AT(keep_jobs), 1000000},
    {"keep_time", IN_HISTORY, TIME, AT(keep_time_s), 0},
    {"jobs_per_user", IN_QUOTAS, COUNT, AT(jobs_per_user), 4000},
    {"processes_per_user", IN_QUOTAS, COUNT, AT(processes_per_user), 1000000},
    {"connections_per_user", IN_QUOTAS, COUNT, AT(connections_per_user), 9000},
    {"requests_per_second", IN_QUOTAS, COUNT, AT(requests_per_s), 1000000},
    {"user", IN_ADOPT, USERS, 0, 0},
    {"command", IN_ADOPT, TEXT, 0, 0},
    {"cgroup", IN_ADOPT, TEXT, 0, 0},
    {"min_memory", IN_ADOPT, SIZE, 0, 0},
    {"command", IN_NOTIFY, RECEIVER, 0, 0},
    {"webhook", IN_NOTIFY, RECEIVER, 0, 0},
    {"slack", IN_NOTIFY, RECEIVER, 0, 0},
};

static int find_section(const Entry *entry, Error *error) {
    int found = text_find(*entry->section ? entry->section : "defaults", sections, COUNT_OF(sections));
    if (found < 0) {
        const char *nearest = NULL;
        for (size_t i = 0; i < COUNT_OF(sections); i++)
            nearest = text_nearer(entry->section, nearest, sections[i]);
        return error_set(error, -EINVAL, "there is no section [%.60s]; the nearest is [%s]", entry->section, nearest);
    }
    bool takes_name = 1 << found & NAMED;
    if (takes_name != (*entry->name != '\0'))
        return error_set(error, -EINVAL, "write the section as [%s%s]", sections[found], takes_name ? " NAME" : "");
    return 1 << found;
}

static Key key_of_option(const Option *option) {
    return (Key){option->key,
                 (option->scopes & SCOPE_DEFAULTS ? IN_TERMS : 0) | (option->scopes & SCOPE_RULE ? IN_ADOPT : 0),
                 option->type == OPTION_SWITCH ? FLAG : OPTION, 0, 0};
}

/* The keys above, and then the job options. The one after the last has no name. */
static Key key_at(size_t index) {
    return index < COUNT_OF(keys) ? keys[index] : key_of_option(&option_table[index - COUNT_OF(keys)]);
}

static int find_key(const Entry *entry, Section section, Key *ret, Error *error) {
    const char *nearest = NULL, *home = NULL;
    for (size_t i = 0; (*ret = key_at(i)).name; i++) {
        bool is_same = ret->sections && strcmp(ret->name, entry->key) == 0;
        if (is_same && ret->sections & section)
            return 0;
        home = is_same ? sections[__builtin_ctz(ret->sections)] : home;
        nearest = ret->sections & section ? text_nearer(entry->key, nearest, ret->name) : nearest;
    }
    const char *here = sections[__builtin_ctz(section)];
    if (home)
        return error_set(error, -EINVAL, "'%s' does not belong in [%s]; put it under [%s]", entry->key, here, home);
    return error_set(error, -EINVAL, "[%s] has no key '%.60s'; the nearest is '%s'", here, entry->key, nearest);
}

/* -1 if there is none, which is noted. */
static int64_t find_account(Config *config, const Entry *entry, const char *name, bool is_group) {
    int64_t id = -1;
    Error ignored;
    AUTO_FREE char *buffer = must(malloc(1 << 20));
    struct passwd user, *found_user = NULL;
    struct group group, *found_group = NULL;
    if (is_group && getgrnam_r(name, &group, buffer, 1 << 20, &found_group) == 0 && found_group)
        return group.gr_gid;
    if (!is_group && getpwnam_r(name, &user, buffer, 1 << 20, &found_user) == 0 && found_user)
        return user.pw_uid;
    if (integer_parse(name, 0, UINT32_MAX - 1, &id, &ignored) < 0)
        error_set(&config->unknown_account, 0, "%s: there is no %s called '%.60s'", entry->place,
                  is_group ? "group" : "user", name);
    return id;
}

static json_t *object_under(json_t *parent, const char *key) {
    json_auto_t *valid = json_text(key);
    if (!json_object_get(parent, json_string_value(valid)))
        json_object_set_new(parent, json_string_value(valid), json_object());
    return json_object_get(parent, json_string_value(valid));
}

/* Where the section's keys are kept; NULL if they are fields. */
static json_t *home_of(Config *config, const Entry *entry, Section section) {
    if (section & (IN_GROUP | IN_USER)) {
        long long id = find_account(config, entry, entry->name, section == IN_GROUP);
        json_t *accounts = section == IN_GROUP ? config->groups : config->users;
        Path key = path_format("%lld", id);
        json_t *home = json_incref(object_under(accounts, key.text));
        json_object_del(accounts, key.text); /* so that the section which was opened last comes last */
        json_object_set_new(accounts, key.text, home);
        return home;
    }
    return section == IN_ADOPT      ? object_under(config->rules, entry->name)
           : section == IN_DEFAULTS ? config->defaults
                                    : NULL;
}

static json_t *split_list(Config *config, const Entry *entry, Type type) {
    json_t *list = json_array();
    AUTO_FREE char *copy = must(strdup(entry->value));
    for (char *rest = copy, *word; (word = strsep(&rest, ", \t\"'[]")) && json_array_size(list) < MAX_ITEMS;) {
        int64_t uid = *word && type == USERS && strcmp(word, "*") != 0 ? find_account(config, entry, word, false) : -1;
        if (*word && (type == HOSTS || uid >= 0 || strcmp(word, "*") == 0))
            json_array_append_new(list, type == HOSTS ? json_text(word) : json_integer(uid));
    }
    return list;
}

static int parse_flag(const char *text, bool *ret, Error *error) {
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1", "n", "y"};
    int found = text_find(text, words, COUNT_OF(words));
    *ret = found % 2 == 1;
    return found < 0 ? error_set(error, -EINVAL, "'%.60s' is not yes or no", text) : 0;
}

static int take_field(void *field, const Key *key, const char *value, Error *error) {
    const char *home = key->type == PATH && text_starts_with(value, "~/") ? getenv("HOME") : NULL;
    if (key->type == PATH && !home && *value != '/')
        return error_set(error, -EINVAL, "'%.60s' is not a full path", value);
    if (key->type == TEXT || key->type == PATH)
        *(Path *)field = path_format("%s%s", home ?: "", value + (home != NULL));
    return key->type == FLAG    ? parse_flag(value, field, error)
           : key->type == SIZE  ? size_parse(value, field, error)
           : key->type == TIME  ? duration_parse(value, field, error)
           : key->type == COUNT ? integer_parse(value, 1, key->max, field, error)
                                : 0;
}

static int take_value(Config *config, const Entry *entry, const Key *key, json_t *home, Error *error) {
    if (key->type == RECEIVER)
        return receiver_add(config->receivers, entry->key, entry->value, error);
    if (key->type == HOSTS) {
        json_auto_t *hosts = split_list(config, entry, HOSTS);
        return json_array_extend(config->allowed_hosts, hosts);
    }
    if (!home) {
        double total = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
        int r = take_field((char *)config + key->field, key, entry->value, error);
        return r >= 0 && size_resolve(config->reserve, total) > total / 2
                   ? error_set(error, -EINVAL, "that is more than half of the machine's %s", size_phrase(total).text)
                   : r;
    }
    union {
        Path path;
        Size size;
        bool flag;
    } parsed = {{""}};
    int r = key->type == OPTION ? job_options_check(option_find(entry->key, SCOPE_DEFAULTS), entry->value, error)
                                : take_field(&parsed, key, entry->value, error);
    if (r >= 0)
        json_object_set_new(home, key->name,
                            key->type == USERS  ? split_list(config, entry, USERS)
                            : key->type == FLAG ? json_boolean(parsed.flag)
                            : key->type == SIZE ? json_whole(parsed.size.bytes)
                                                : json_text(entry->value));
    if (r >= 0 && key->type == SIZE && parsed.size.share > 0)
        return error_set(error, -EINVAL, "give a size, like 500M");
    return r;
}

static int take_entry(const Entry *entry, void *context, Error *error) {
    Config *config = context;
    int section = find_section(entry, error);
    Key found, *key = &found;
    if (section < 0 || find_key(entry, (Section)section, key, error) < 0)
        return -EINVAL;
    json_t *home = home_of(config, entry, (Section)section);
    if (section == IN_ADOPT && !json_object_get(home, "place"))
        json_object_set_new(home, "place", json_text(entry->place));
    if (json_object_size(config->rules) > MAX_RULES)
        return error_set(error, -EINVAL, "there are more than %d rules", MAX_RULES);
    if (key->field == AT(listen))
        config->listen_place = path_format("%s", entry->place);
    if (!*entry->value)
        return error_set(error, -EINVAL, "%s has no value; give one, or remove the line", key->name);
    return take_value(config, entry, key, home, error) < 0 ? error_set(error, -EINVAL, "%s: %s", key->name, error->text)
                                                           : 0;
}

static int check_rules(const Config *config, Error *error) {
    const char *name;
    json_t *rule;
    json_object_foreach (config->rules, name, rule)
        if (!json_object_get(rule, "user") && !json_object_get(rule, "command") && !json_object_get(rule, "cgroup"))
            return error_set(error, -EINVAL, "%s: [adopt %.60s] needs a user, a command or a cgroup to match",
                             json_get_text(rule, "place"), name);
    return 0;
}

int config_load(const char *path, bool must_exist, Config **ret, Error *error) {
    CLEANUP(config_destroy) Config *config = must(malloc(sizeof *config));
    *config = (Config){.public_summary = true,
                       .allowed_hosts = json_array(),
                       .keep_jobs = 1000,
                       .keep_time_s = 90 * 86400.0,
                       .jobs_per_user = 1000,
                       .processes_per_user = 20000,
                       .connections_per_user = 2100,
                       .requests_per_s = 1000,
                       .defaults = json_object(),
                       .groups = json_object(),
                       .users = json_object(),
                       .rules = json_object(),
                       .receivers = json_array()};
    if ((*path && entries_read(path, must_exist, take_entry, config, error) < 0) || check_rules(config, error) < 0)
        return -EINVAL;
    /* A pod has no file to say this in. */
    const char *metrics = getenv("LEAKBRAKE_METRICS") ?: "";
    if (*metrics) {
        config->listen = path_format("%s", metrics);
        config->listen_beyond_loopback = config->public_metrics = true;
    }
    *ret = config;
    config = NULL;
    return 0;
}

void config_destroy(Config **config) {
    if (!*config)
        return;
    json_t *parts[] = {(*config)->allowed_hosts, (*config)->defaults, (*config)->groups,
                       (*config)->users,         (*config)->rules,    (*config)->receivers};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        json_decref(parts[i]);
    free(*config);
    *config = NULL;
}

Path config_path_of_system(void) {
    return path_format(CONFIG_DIRECTORY "/leakbrake.conf");
}

Path config_path_of_user(void) {
    const char *base = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (base && *base == '/')
        return path_format("%s/leakbrake/leakbrake.conf", base);
    /* Under sudo, HOME may still be somebody else's. */
    struct stat status;
    bool is_ours = home && *home == '/' && stat(home, &status) == 0 && status.st_uid == geteuid();
    return is_ours ? path_format("%s/.config/leakbrake/leakbrake.conf", home) : (Path){""};
}

json_t *config_terms(const Config *config, uid_t uid, const json_t *gids) {
    json_t *terms = must(json_copy(config->defaults)), *section;
    const char *gid;
    json_object_foreach (config->groups, gid, section)
        for (size_t i = 0; i < json_array_size(gids); i++)
            if (json_integer_value(json_array_get(gids, i)) == strtoll(gid, NULL, 10))
                json_object_update(terms, section);
    json_object_update(terms, json_object_get(config->users, path_format("%u", uid).text));
    return terms;
}

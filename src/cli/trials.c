#include "cli/trials.h"

#include <string.h>

#include "base/text.h"

#define MAX_LENGTH 48

/* Its labels as "key=value", or its arguments, each option together with its value. */
static json_t *list_traits(const json_t *job, bool of_labels) {
    json_t *traits = json_object(), *value;
    const json_t *command = of_labels ? NULL : json_object_get(job, "command");
    const char *key;
    json_object_foreach (of_labels ? json_object_get(job, "labels") : NULL, key, value) {
        json_auto_t *trait = json_sprintf("%s=%s", key, json_string_value(value) ?: "");
        json_object_set_new(traits, json_string_value(trait), json_true());
    }
    for (size_t i = 1; i < json_array_size(command); i++) {
        const char *word = json_string_value(json_array_get(command, i)) ?: "",
                   *next = json_string_value(json_array_get(command, i + 1));
        bool has_value = *word == '-' && !strchr(word, '=') && next && (*next != '-' || strtod(next, NULL) != 0);
        json_auto_t *trait = has_value ? json_sprintf("%s=%s", word, next) : json_string(word);
        json_object_set_new(traits, json_string_value(trait), json_true());
        i += has_value;
    }
    return traits;
}

/* By name: the traits that all jobs of that name have. */
static json_t *find_shared(const json_t *jobs, bool of_labels) {
    json_t *shared = json_object(), *job, *value;
    size_t index;
    json_array_foreach (jobs, index, job) {
        json_auto_t *traits = list_traits(job, of_labels);
        json_t *so_far = json_object_get(shared, json_get_text(job, "name"));
        const char *trait;
        void *next;
        if (!so_far)
            json_object_set(shared, json_get_text(job, "name"), traits);
        json_object_foreach_safe(so_far, next, trait, value) {
            if (!json_object_get(traits, trait))
                json_object_del(so_far, trait);
        }
    }
    return shared;
}

static void append_own(Text *text, const json_t *job, const json_t *shared, bool of_labels) {
    json_auto_t *traits = list_traits(job, of_labels);
    const char *trait;
    json_t *value;
    json_object_foreach (traits, trait, value) {
        /* `--lr 0.1` says nothing new beside the label lr=0.1. */
        if (!json_object_get(json_object_get(shared, json_get_text(job, "name")), trait) &&
            !strstr(text->text, trait + strspn(trait, "-")))
            text_append(text, "%s%s", text->text[0] ? "," : "", trait);
    }
}

json_t *trials_describe(const json_t *jobs) {
    json_auto_t *labels = find_shared(jobs, true), *arguments = find_shared(jobs, false);
    json_t *described = json_object(), *job;
    size_t index;
    json_array_foreach (jobs, index, job) {
        Text text = {""};
        append_own(&text, job, labels, true);
        append_own(&text, job, arguments, false);
        char word[MAX_LENGTH + 1];
        text_copy_printable(word, sizeof word, text.text);
        for (char *blank = word; (blank = strchr(blank, ' '));)
            *blank = '_';
        if (*word)
            json_object_set_new(described, json_get_text(job, "id"), json_text(word));
    }
    return described;
}

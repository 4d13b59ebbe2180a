#include "record/naming.h"

#include <string.h>

#include "base/text.h"
#include "record/options.h"

static const char *word_at(const json_t *command, size_t index) {
    return json_string_value(json_array_get(command, index)) ?: "";
}

json_t *naming_split_command(const char *arguments, size_t length) {
    json_t *command = json_array();
    for (const char *word = arguments; word < arguments + length; word += strlen(word) + 1)
        json_array_append_new(command, json_text(word));
    return command;
}

json_t *naming_bound_command(json_t *command) {
    json_t *kept = json_array(), *word;
    size_t index, room = NAMING_MAX_COMMAND;
    json_array_foreach (command, index, word) {
        char text[NAMING_MAX_COMMAND];
        if (room < 2)
            break;
        const char *given = json_string_value(word) ?: "";
        bool is_secret =
            text_starts_with(given, "--notify=") || (index > 0 && strcmp(word_at(command, index - 1), "--notify") == 0);
        text_copy_utf8(text, room, is_secret ? "***" : given);
        room -= strlen(text) + 1;
        json_array_append_new(kept, json_string(text));
    }
    return kept;
}

static bool is_script(const char *word) {
    static const char *const endings[] = {".py", ".sh", ".R", ".jl", ".js", ".lua", ".ipynb"};
    const char *ending = strrchr(word, '.');
    return ending && word[0] != '-' && !strpbrk(word, "=\n;") && text_find(ending, endings, COUNT_OF(endings)) >= 0;
}

static const char *choose_word(const json_t *command) {
    const char *module = NULL;
    for (size_t i = 0; i < json_array_size(command) && strcmp(word_at(command, i), "-c") != 0; i++) {
        if (is_script(word_at(command, i)))
            return word_at(command, i);
        if (!module && i > 0 && strcmp(word_at(command, i), "-m") == 0 && strstr(word_at(command, 0), "python"))
            module = word_at(command, i + 1);
    }
    return module ?: word_at(command, 0);
}

json_t *naming_default_name(json_t *command, const char *fallback) {
    const char *word = choose_word(command), *slash = strrchr(word, '/');
    char name[JOB_MAX_NAME + 1];
    word = slash ? slash + 1 : word;
    text_copy_utf8(name, sizeof name, *word ? word : fallback);
    return json_string(name);
}

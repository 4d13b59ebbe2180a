#include "record/receiver.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define SLACK_PREFIX "slack+"
#define MAX_TARGET 4000

json_t *receiver_split_command(const char *text) {
    json_auto_t *words = json_array();
    AUTO_FREE char *word = must(malloc(strlen(text) + 1));
    while (*(text += strspn(text, " \t"))) {
        size_t length = 0;
        char quote = 0;
        for (; *text && (quote || !isblank((unsigned char)*text)); text++) {
            if (quote ? *text == quote : *text == '"' || *text == '\'')
                quote = (char)(quote ? 0 : *text);
            else
                word[length++] = *(*text == '\\' && text[1] && quote != '\'' ? ++text : text);
        }
        if (quote)
            return NULL;
        word[length] = '\0';
        json_array_append_new(words, json_text(word));
    }
    return json_incref(words);
}

static Text host_of(const char *address) {
    const char *start = strstr(address, "://") + strlen("://");
    size_t length = strcspn(start, "/?#");
    const char *after_password = memrchr(start, '@', length);
    Text host = {""};
    text_append(&host, "%.*s", (int)(after_password ? start + length - after_password - 1 : (ptrdiff_t)length),
                after_password ? after_password + 1 : start);
    return host;
}

int receiver_add(json_t *receivers, const char *kind, const char *target, Error *error) {
    bool is_command = strcmp(kind, "command") == 0 || strcmp(kind, "shell") == 0;
    if (json_array_size(receivers) == MAX_RECEIVERS || strlen(target) > MAX_TARGET)
        return error_set(error, -EINVAL, "there can be %d receivers, of up to %d bytes each", MAX_RECEIVERS,
                         MAX_TARGET);
    if (!is_command && text_starts_with(target, SLACK_PREFIX)) {
        kind = "slack";
        target += strlen(SLACK_PREFIX);
    }
    bool is_address = (strncasecmp(target, "http://", 7) == 0 || strncasecmp(target, "https://", 8) == 0) &&
                      !strpbrk(target, " \t\n");
    if (!is_command && (!is_address || !host_of(target).text[0]))
        return error_set(error, -EINVAL, "this is not an address that starts with https:// or http://");
    if (!is_command && strcasecmp(host_of(target).text, "hooks.slack.com") == 0)
        kind = "slack";
    json_auto_t *words = strcmp(kind, "command") == 0 ? receiver_split_command(target) : json_array();
    if (!words)
        return error_set(error, -EINVAL, "a quote is not closed");
    return json_array_append_new(receivers, json_pack("{s:s, s:o}", "kind", kind, "target", json_text(target)));
}

Text receiver_label(const json_t *receiver) {
    const char *target = json_get_text(receiver, "target");
    Text label = {""};
    if (json_text_is(receiver, "kind", "webhook") || json_text_is(receiver, "kind", "slack"))
        text_append(&label, "%s to %.100s", json_get_text(receiver, "kind"), host_of(target).text);
    else
        text_append(&label, "command %.*s", (int)strcspn(target, " \t="), target);
    return label;
}

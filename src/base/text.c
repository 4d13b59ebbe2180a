#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

void text_append(Text *text, const char *format, ...) {
    size_t used = strlen(text->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->text + used, sizeof text->text - used, format, arguments);
    va_end(arguments);
}

/* The length of the valid character at `bytes`, or 0. */
static size_t decode_utf8(const unsigned char *bytes, uint32_t *ret_code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80) {
        *ret_code = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    *ret_code = code;
    return length;
}

static bool is_control(uint32_t code) {
    bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || reorders;
}

static void copy_characters(char *target, size_t size, const char *source, bool escape) {
    size_t used = 0;
    while (*source) {
        uint32_t code = 0;
        size_t length = decode_utf8((const unsigned char *)source, &code);
        char piece[12] = "?";
        if (length > 0 && escape && is_control(code))
            snprintf(piece, sizeof piece, code > 0xff ? "\\u%04x" : "\\x%02x", code);
        else if (length > 0)
            snprintf(piece, sizeof piece, "%.*s", (int)length, source);
        size_t piece_length = strlen(piece);
        if (used + piece_length >= size)
            break;
        memcpy(target + used, piece, piece_length + 1);
        used += piece_length;
        source += length ? length : 1;
    }
    target[used] = '\0';
}

void text_copy_utf8(char *target, size_t size, const char *source) {
    copy_characters(target, size, source, false);
}

void text_copy_printable(char *target, size_t size, const char *source) {
    copy_characters(target, size, source, true);
}

Text text_printable(const char *source) {
    Text result;
    text_copy_printable(result.text, sizeof result.text, source);
    return result;
}

char *text_trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    return text;
}

bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

int text_find(const char *word, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (names[i] && strcasecmp(word, names[i]) == 0)
            return (int)i;
    return -1;
}

static size_t count_edits(const char *typed, const char *word) {
    size_t costs[192], length = strnlen(word, COUNT_OF(costs) - 1);
    for (size_t j = 0; j <= length; j++)
        costs[j] = j;
    for (size_t i = 0; typed[i] && i < COUNT_OF(costs); i++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (typed[i] != word[j - 1]),
                   added = 1 + (costs[j] < costs[j - 1] ? costs[j] : costs[j - 1]);
            diagonal = costs[j];
            costs[j] = replaced < added ? replaced : added;
        }
    }
    return costs[length];
}

const char *text_nearer(const char *typed, const char *best, const char *other) {
    return best && count_edits(typed, best) <= count_edits(typed, other) ? best : other;
}

double text_edited_share(const char *a, const char *b) {
    size_t longer = strlen(a) > strlen(b) ? strlen(a) : strlen(b);
    return strcmp(a, b) == 0 ? 0 : (double)count_edits(a, b) / (double)longer;
}

Text text_as_sentences(const char *clauses) {
    Text text = {""};
    text_append(&text, "%s", clauses);
    int depth = 0;
    bool is_code = false;
    for (char *at = text.text; *at; at++) {
        is_code ^= *at == '`';
        depth += (*at == '(') - (*at == ')');
        if (is_code || depth > 0 || !text_starts_with(at, "; "))
            continue;
        *at = '.';
        if (!text_starts_with(at + 2, "leakbrake"))
            at[2] = (char)toupper((unsigned char)at[2]);
    }
    size_t length = strlen(text.text);
    /* A command is there to be copied, and must not get a full stop. */
    if (length > 0 && !strchr(".:?", text.text[length - 1]) && !strstr(text.text, ": leakbrake "))
        text_append(&text, ".");
    return text;
}

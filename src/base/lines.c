#include "base/lines.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

#define UTF8_MARK "\xef\xbb\xbf"

static void detect_encoding(Lines *lines) {
    int first = getc_unlocked(lines->file);
    lines->encoding = first == 0xff ? ENCODING_UTF16_LE : first == 0xfe ? ENCODING_UTF16_BE : ENCODING_BYTES;
    if (lines->encoding == ENCODING_BYTES)
        ungetc(first, lines->file);
    else
        getc_unlocked(lines->file);
}

static int next_unit(Lines *lines) {
    int first = getc_unlocked(lines->file);
    if (lines->encoding == ENCODING_BYTES || first == EOF)
        return first;
    int second = getc_unlocked(lines->file);
    return second == EOF ? EOF : lines->encoding == ENCODING_UTF16_LE ? second << 8 | first : first << 8 | second;
}

static size_t put_unit(const Lines *lines, char *out, int unit) {
    if (unit < 0x80 || lines->encoding == ENCODING_BYTES) {
        *out = (char)unit;
        return 1;
    }
    size_t length = unit < 0x800 ? 2 : 3;
    for (size_t i = length - 1; i > 0; i--, unit >>= 6)
        out[i] = (char)(0x80 | (unit & 0x3f));
    out[0] = (char)((length == 2 ? 0xc0 : 0xe0) | unit);
    return length;
}

int lines_next(Lines *lines, Error *error) {
    if (lines->encoding == ENCODING_UNSEEN)
        detect_encoding(lines);
    int unit = next_unit(lines);
    if (unit == '\n' && lines->after_return)
        unit = next_unit(lines);
    size_t length = 0;
    lines->number++;
    for (; unit != EOF && unit != '\n' && unit != '\r'; unit = next_unit(lines)) {
        if (unit == 0)
            return error_set(error, -EBADMSG, "this is not a text file; save it as CSV");
        if (length >= LINES_MAX_BYTES)
            return error_set(error, -E2BIG, "the line is longer than %d bytes", LINES_MAX_BYTES);
        length += put_unit(lines, lines->text + length, unit);
    }
    if (unit == EOF && ferror(lines->file))
        return error_set(error, -EIO, "%s", strerror(errno));
    lines->text[length] = '\0';
    lines->after_return = unit == '\r';
    if (lines->number == 1 && text_starts_with(lines->text, UTF8_MARK))
        memmove(lines->text, lines->text + 3, length - 2);
    return unit != EOF || length > 0;
}

#include "base/lines.h"

#include <errno.h>
#include <iconv.h>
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

/* Turns `units` into `text`. Returns the length of that, or -errno. */
static ssize_t convert(Lines *lines, size_t count) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16"); /* with no byte-order mark, that is this machine's order */
    if (converter == (iconv_t)-1)                      /* NOLINT(performance-no-int-to-ptr) */
        return -errno;
    char *in = (char *)lines->units, *out = lines->text;
    size_t left = count * sizeof *lines->units, room = LINES_MAX_BYTES;
    ssize_t r = iconv(converter, &in, &left, &out, &room) == (size_t)-1 ? -errno : out - lines->text;
    iconv_close(converter);
    return r;
}

static int refuse_long_line(Error *error) {
    return error_set(error, -E2BIG, "the line is longer than %d bytes", LINES_MAX_BYTES);
}

int lines_next(Lines *lines, Error *error) {
    if (lines->encoding == ENCODING_UNSEEN)
        detect_encoding(lines);
    int unit = next_unit(lines);
    if (unit == '\n' && lines->after_return)
        unit = next_unit(lines);
    size_t length = 0;
    lines->number++;
    for (; unit != EOF && unit != '\n' && unit != '\r'; unit = next_unit(lines), length++) {
        if (unit == 0)
            return error_set(error, -EBADMSG, "this is not a text file; save it as CSV");
        if (length >= LINES_MAX_BYTES)
            return refuse_long_line(error);
        if (lines->encoding == ENCODING_BYTES)
            lines->text[length] = (char)unit;
        else
            lines->units[length] = (uint16_t)unit;
    }
    if (unit == EOF && ferror(lines->file))
        return error_set(error, -EIO, "%s", strerror(errno));
    ssize_t r = lines->encoding == ENCODING_BYTES ? (ssize_t)length : convert(lines, length);
    if (r == -E2BIG)
        return refuse_long_line(error);
    if (r < 0)
        return error_set(error, -EBADMSG, "this cannot be read as UTF-16 (%s); save it as UTF-8", strerror((int)-r));
    length = (size_t)r;
    lines->text[length] = '\0';
    lines->after_return = unit == '\r';
    if (lines->number == 1 && text_starts_with(lines->text, UTF8_MARK))
        memmove(lines->text, lines->text + 3, length - 2);
    return unit != EOF || length > 0;
}

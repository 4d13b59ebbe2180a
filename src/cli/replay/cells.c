#include "cli/replay/cells.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/macros.h"
#include "base/text.h"

/* Moves the text between the quotes to `*out`. Returns where to read on, or NULL. */
static char *unquote(char *in, char **out) {
    for (in++; *in; in++) {
        if (*in == '"' && *++in != '"')
            return in;
        *(*out)++ = *in;
    }
    return NULL;
}

int cells_split(char *line, char separator, char **cells, int most) {
    int count = 0;
    for (char *in = line; in && count < most;) {
        while (*in == ' ' || (*in == '\t' && separator != '\t'))
            in++;
        char *start = in, *out = in;
        if (*in == '"' && !(in = unquote(in, &out)))
            return -1;
        while (*in && *in != separator && !(separator == ' ' && *in == '\t'))
            *out++ = *in++;
        in = *in ? in + 1 : NULL;
        while (out > start && (out[-1] == ' ' || out[-1] == '\t'))
            out--;
        *out = '\0';
        cells[count++] = start;
    }
    return count;
}

int cells_join(char **cells, int count, bool (*belongs)(const char *before, const char *cell)) {
    int kept = count > 0;
    for (int i = 1; i < count; i++) {
        if (!belongs(cells[kept - 1], cells[i])) {
            cells[kept++] = cells[i];
            continue;
        }
        char *end = cells[kept - 1] + strlen(cells[kept - 1]);
        *end = ' ';
        memmove(end + 1, cells[i], strlen(cells[i]) + 1);
    }
    return kept;
}

/* The length of a space or apostrophe that stands between groups of digits, or 0. */
static size_t group_gap(const char *text) {
    size_t length = *text == ' ' || *text == '\''            ? 1
                    : *text != '\xc2' && *text != '\xe2'     ? 0
                    : text_starts_with(text, "\xc2\xa0")     ? 2
                    : text_starts_with(text, "\xe2\x80\xaf") ? 3
                                                             : 0;
    return length && strspn(text + length, "0123456789") == 3 ? length : 0;
}

const char *cell_number(const char *cell, double *ret_value) {
    const char *at = cell + (*cell == '-' || *cell == '+');
    double value = 0;
    int digits = 0, after_mark = 0, marks = 0;
    char mark = 0, earlier_mark = 0;
    for (size_t gap;; at++) {
        if (*at >= '0' && *at <= '9') {
            value = value * 10 + (*at - '0');
            digits++;
            after_mark++;
        } else if (*at == '.' || *at == ',') {
            if (marks++ > 0 && (after_mark != 3 || (earlier_mark && earlier_mark != mark)))
                return NULL;
            earlier_mark = mark;
            mark = *at;
            after_mark = 0;
        } else if (*at && digits > 0 && (gap = group_gap(at))) {
            at += gap - 1;
        } else {
            break;
        }
    }
    bool last_mark_groups = marks > 1 && mark == earlier_mark;
    if (digits == 0 || (last_mark_groups && after_mark != 3))
        return NULL;
    if (marks > 0 && !last_mark_groups)
        value /= pow(10, after_mark);
    if ((*at == 'e' || *at == 'E') && isdigit((unsigned char)at[1 + (at[1] == '+' || at[1] == '-')])) {
        char *end;
        value *= pow(10, (double)strtol(at + 1, &end, 10));
        at = end;
    }
    while (*at == ' ')
        at++;
    if (!isfinite(value) || (*at && !isalpha((unsigned char)*at)))
        return NULL;
    *ret_value = *cell == '-' ? -value : value;
    return at;
}

static bool take_integer(const char **at, long *ret) {
    char *end;
    if (!isdigit((unsigned char)**at))
        return false;
    *ret = strtol(*at, &end, 10);
    *at = end;
    return *ret < 100000;
}

static bool take_mark(const char **at, const char *marks) {
    bool found = **at && strchr(marks, **at);
    *at += found;
    return found;
}

static bool take_date(const char **cursor, bool is_day_first, double *ret_seconds) {
    static const char *const formats[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y",
                                          "%d-%m-%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm date = {0};
        if (is_day_first && text_starts_with(formats[i], "%m"))
            continue;
        const char *at = strptime(*cursor, formats[i], &date);
        if (at && date.tm_year >= 0 && take_mark(&at, "T _")) { /* %Y also takes two digits, as a year before 1900 */
            *ret_seconds = (double)timegm(&date);
            *cursor = at + strspn(at, " ");
            return true;
        }
    }
    return false;
}

/* "Z", "UTC", "+01", "+0100", "+01:00" or nothing. */
static bool take_zone(const char *at, double *ret_offset_s) {
    long hours = 0, minutes = 0;
    double sign = *at == '-' ? -1 : 1;
    if (take_mark(&at, "+-")) {
        const char *start = at;
        if (!take_integer(&at, &hours))
            return false;
        if (at - start == 4) {
            minutes = hours % 100;
            hours /= 100;
        } else if (take_mark(&at, ":") && !take_integer(&at, &minutes)) {
            return false;
        }
    }
    *ret_offset_s = sign * (double)(hours * 3600 + minutes * 60);
    return !*at || strcasecmp(at, "Z") == 0 || strcasecmp(at, "UTC") == 0;
}

ClockForm cell_clock(const char *cell, bool is_day_first, double *ret_seconds) {
    const char *at = cell;
    double day_s = 0, seconds = 0, offset_s;
    long hours, minutes, whole = 0;
    bool dated = take_date(&at, is_day_first, &day_s);
    if (!take_integer(&at, &hours) || !take_mark(&at, ":") || !take_integer(&at, &minutes))
        return CLOCK_NONE;
    bool has_seconds = take_mark(&at, ":");
    if (has_seconds && !take_integer(&at, &whole))
        return CLOCK_NONE;
    bool has_fraction = take_mark(&at, ".,");
    for (int place = 1; has_fraction && isdigit((unsigned char)*at); place++)
        seconds += (*at++ - '0') / pow(10, place);
    if (has_fraction && !has_seconds) { /* a spreadsheet's mm:ss.0 */
        whole = minutes;
        minutes = hours;
        hours = 0;
    }
    at += strspn(at, " ");
    if (strncasecmp(at, "AM", 2) == 0 || strncasecmp(at, "PM", 2) == 0) {
        hours = hours % 12 + (tolower((unsigned char)*at) == 'p' ? 12 : 0);
        at += 2 + strspn(at + 2, " ");
    }
    if (whole > 60 || !take_zone(at, &offset_s))
        return CLOCK_NONE;
    *ret_seconds = day_s + (double)(hours * 3600 + minutes * 60 + whole) - offset_s + seconds;
    return dated ? CLOCK_DATED : CLOCK_OF_DAY;
}

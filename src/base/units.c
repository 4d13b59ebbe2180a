#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/text.h"

#define MAX_BYTES (1024.0 * 1024 * GIB)
#define MAX_S (366 * 86400.0)

typedef struct Quantity {
    double number;
    char unit[16];
} Quantity;

/* Takes a plain decimal number and the word after it. strtod alone would also take "nan", "0x10" and "1e3". */
static bool take_quantity(const char **cursor, Quantity *ret) {
    const char *text = *cursor + strspn(*cursor, " \t");
    char digits[32], *end;
    size_t length = strspn(text, "0123456789.");
    if (length == 0 || length >= sizeof digits)
        return false;
    snprintf(digits, sizeof digits, "%.*s", (int)length, text);
    ret->number = strtod(digits, &end);
    text += length;
    text += strspn(text, " \t");
    for (length = 0; isalpha((unsigned char)text[length]) || text[length] == '%';)
        length++;
    snprintf(ret->unit, sizeof ret->unit, "%.*s", (int)length, text);
    *cursor = text + length + strspn(text + length, " \t");
    return *end == '\0';
}

double size_unit_bytes(const char *unit) {
    static const char *const plain[] = {"b", "byte", "bytes"}, *const endings[] = {"", "b", "i", "ib"};
    static const char prefixes[] = "kmgtp";
    if (text_find(unit, plain, COUNT_OF(plain)) >= 0)
        return 1;
    const char *prefix = unit[0] ? strchr(prefixes, tolower((unsigned char)unit[0])) : NULL;
    if (!prefix || text_find(unit + 1, endings, COUNT_OF(endings)) < 0)
        return 0;
    return pow(KIB, (double)(prefix - prefixes + 1));
}

int size_parse(const char *text, Size *ret_size, Error *error) {
    const char *rest = text;
    Quantity quantity;
    if (!take_quantity(&rest, &quantity) || *rest)
        return error_set(error, -EINVAL, "'%.60s' is not a size; write it like 16G, 1.5GiB, 512M or 80%%", text);
    if (quantity.number <= 0)
        return error_set(error, -ERANGE, "'%.60s' is zero; a size must be more than that", text);
    if (!quantity.unit[0])
        return error_set(error, -EINVAL, "'%.60s' has no unit; write %gG for gibibytes or %gM for mebibytes", text,
                         quantity.number, quantity.number);
    if (strcmp(quantity.unit, "%") == 0) {
        if (quantity.number > 100)
            return error_set(error, -ERANGE, "'%.60s' is more than 100%%", text);
        *ret_size = (Size){.share = quantity.number / 100};
        return 0;
    }
    double unit = size_unit_bytes(quantity.unit);
    if (unit == 0)
        return error_set(error, -EINVAL, "'%.60s' has an unknown unit; use K, M, G, T or %%", text);
    if (quantity.number * unit > MAX_BYTES)
        return error_set(error, -ERANGE, "'%.60s' is more than 1024T, the largest size", text);
    *ret_size = (Size){.bytes = ceil(quantity.number * unit)};
    return 0;
}

double size_resolve(Size size, double total_bytes) {
    return size.share > 0 ? floor(size.share * total_bytes) : size.bytes;
}

double duration_unit_seconds(const char *unit) {
    static const struct {
        double seconds;
        const char *names[5];
    } units[] = {
        {1e-9, {"ns"}},
        {1e-6, {"us", "usec"}},
        {1e-3, {"ms", "msec"}},
        {1, {"s", "sec", "secs", "second", "seconds"}},
        {60, {"m", "min", "mins", "minute", "minutes"}},
        {3600, {"h", "hr", "hrs", "hour", "hours"}},
        {86400, {"d", "day", "days"}},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (text_find(unit, units[i].names, COUNT_OF(units[i].names)) >= 0)
            return units[i].seconds;
    return 0;
}

int duration_parse(const char *text, double *ret_seconds, Error *error) {
    const char *rest = text;
    double seconds = 0;
    do {
        bool first = rest == text;
        Quantity quantity;
        if (!take_quantity(&rest, &quantity))
            return error_set(error, -EINVAL, "'%.60s' is not a duration; write it like 90s, 5m or 2h", text);
        double unit = first && !*rest && !quantity.unit[0] ? 1 : duration_unit_seconds(quantity.unit);
        if (unit == 0)
            return error_set(error, -EINVAL, "'%.60s' has an unknown or missing unit; use s, m, h or d", text);
        seconds += quantity.number * unit;
    } while (*rest);
    if (seconds > MAX_S)
        return error_set(error, -ERANGE, "'%.60s' is more than 366 days, the longest duration", text);
    *ret_seconds = seconds;
    return 0;
}

int moment_parse(const char *text, double now_unix_s, double *ret_unix_s, Error *error) {
    static const char *const days[] = {"today", "yesterday"}, *const forms[] = {"%Y-%m-%d",    "%Y/%m/%d",
                                                                                "%Y-%m-%d %R", "%Y-%m-%d %T",
                                                                                "%Y-%m-%dT%R", "%Y-%m-%dT%T"};
    struct tm date = {0};
    int days_ago = text_find(text, days, COUNT_OF(days));
    bool is_date = days_ago >= 0 && localtime_r(&(time_t){(time_t)now_unix_s}, &date);
    date = (struct tm){.tm_year = date.tm_year, .tm_mon = date.tm_mon, .tm_mday = date.tm_mday - days_ago};
    for (size_t i = 0; !is_date && i < COUNT_OF(forms); i++) {
        date = (struct tm){0};
        const char *rest = strptime(text, forms[i], &date);
        is_date = rest && !*rest && date.tm_year >= 70;
    }
    date.tm_isdst = -1;
    int written_day = date.tm_mday;
    double at_unix_s = (double)mktime(&date), ago_s = 0;
    if (is_date && days_ago < 0 && date.tm_mday != written_day) /* mktime() moves it into the next month */
        return error_set(error, -EINVAL, "'%.60s' is not a date; that month has no day %d", text, written_day);
    /* A bare number could be a year, or seconds since 1970. */
    int r = is_date ? 0 : !text[strspn(text, "0123456789.")] ? -EINVAL : duration_parse(text, &ago_s, error);
    if (r == -EINVAL)
        return error_set(error, r, "'%.60s' is not a time; write it like 7d, 12h, yesterday or 2026-03-01", text);
    *ret_unix_s = is_date ? at_unix_s : now_unix_s - ago_s;
    return r;
}

int integer_parse(const char *text, int64_t least, int64_t most, int64_t *ret_value, Error *error) {
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < least || value > most)
        return error_set(error, -EINVAL, "'%.60s' is not a whole number from %lld to %lld", text, (long long)least,
                         (long long)most);
    *ret_value = value;
    return 0;
}

#define NAMED(name) [SIG##name] = #name
static const char *const signal_names[] = {
    NAMED(HUP),  NAMED(INT),  NAMED(QUIT), NAMED(ILL),  NAMED(TRAP), NAMED(ABRT),  NAMED(BUS),  NAMED(FPE),
    NAMED(KILL), NAMED(USR1), NAMED(SEGV), NAMED(USR2), NAMED(PIPE), NAMED(ALRM),  NAMED(TERM), NAMED(CONT),
    NAMED(STOP), NAMED(TSTP), NAMED(URG),  NAMED(XCPU), NAMED(XFSZ), NAMED(WINCH), NAMED(PWR),  NAMED(SYS),
};

int signal_parse(const char *text, int *ret_signal, Error *error) {
    int64_t number =
        text_find(strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text, signal_names, COUNT_OF(signal_names));
    if (number < 0 && integer_parse(text, 1, 64, &number, error) < 0)
        return error_set(error, -EINVAL, "'%.60s' is not a signal; write it like USR1, SIGTERM or 10", text);
    *ret_signal = (int)number;
    return 0;
}

Phrase signal_phrase(int signal) {
    Phrase phrase;
    if (signal > 0 && (size_t)signal < COUNT_OF(signal_names) && signal_names[signal])
        snprintf(phrase.text, sizeof phrase.text, "SIG%s", signal_names[signal]);
    else
        snprintf(phrase.text, sizeof phrase.text, "signal %d", signal);
    return phrase;
}

Phrase size_phrase(double bytes) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    Phrase phrase = {"unknown"};
    size_t unit = 0;
    if (!isfinite(bytes))
        return phrase;
    for (; fabs(bytes) >= 1023.5 && unit + 1 < COUNT_OF(names); unit++)
        bytes /= KIB;
    /* Three digits above a gibibyte, where a tenth would hide the difference between a job and its limit. */
    double scale = fabs(bytes) >= 100 ? 1 : unit >= 3 && fabs(bytes) < 10 ? 100 : 10;
    snprintf(phrase.text, sizeof phrase.text, "%g %s", round(bytes * scale) / scale, names[unit]);
    return phrase;
}

Phrase duration_phrase(double seconds) {
    Phrase phrase = {"unknown"};
    if (!isfinite(seconds))
        return phrase;
    long minutes = lround(fmin(seconds, 1e12) / 60);
    if (seconds < 9.95)
        snprintf(phrase.text, sizeof phrase.text, "%g s", round(seconds * 10) / 10);
    else if (seconds < 119.5)
        snprintf(phrase.text, sizeof phrase.text, "%.0f s", seconds);
    else if (minutes < 60)
        snprintf(phrase.text, sizeof phrase.text, "%ld min", minutes);
    else if (minutes >= 48L * 60)
        snprintf(phrase.text, sizeof phrase.text, "%ld days", (minutes + 720) / 1440);
    else if (minutes % 60 == 0)
        snprintf(phrase.text, sizeof phrase.text, "%ld h", minutes / 60);
    else
        snprintf(phrase.text, sizeof phrase.text, "%ld h %ld min", minutes / 60, minutes % 60);
    return phrase;
}

Phrase duration_range_phrase(double low_s, double high_s) {
    double unit_s = high_s < 119.5 || low_s < 30          ? 1
                    : high_s < 7200 || low_s < 1800       ? 60
                    : high_s < 48 * 3600 || low_s < 43200 ? 3600
                                                          : 86400;
    double low = low_s / unit_s, high = fmin(high_s / unit_s, 1e9), scale = unit_s >= 3600 && high < 10 ? 10 : 1;
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.10g to %.10g %s", round(fmin(low, high) * scale) / scale,
             round(high * scale) / scale,
             unit_s == 1      ? "s"
             : unit_s == 60   ? "min"
             : unit_s == 3600 ? "h"
                              : "days");
    return phrase;
}

double size_round_up(double bytes) {
    double grain = bytes > 20 * GIB ? GIB : bytes > 2000 * MIB ? 100 * MIB : bytes > 200 * MIB ? 10 * MIB : MIB;
    return ceil(bytes / grain) * grain;
}

Phrase size_as_typed(double bytes) {
    Phrase phrase;
    bool is_whole = fmod(bytes, GIB) == 0;
    snprintf(phrase.text, sizeof phrase.text, "%.0f%s", bytes / (is_whole ? GIB : MIB), is_whole ? "G" : "M");
    return phrase;
}

Phrase size_suggest_limit(double peak_bytes) {
    double wanted = fmax(1.25 * peak_bytes, 64 * MIB);
    double grain = exp2(floor(log2(wanted)) - 2);
    double limit = ceil(wanted / grain) * grain;
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%g%s", limit / (limit >= GIB ? GIB : MIB), limit >= GIB ? "G" : "M");
    return phrase;
}

#include <errno.h>
#include <signal.h>

#include "base/file.h"
#include "base/lines.h"
#include "base/text.h"
#include "base/units.h"
#include "units.h"

TEST(sizes_as_people_type_them) {
    static const struct {
        const char *text;
        double bytes;
    } cases[] = {{"16G", 16 * GIB},     {"16GiB", 16 * GIB}, {"16 GB", 16 * GIB},
                 {"1.5g", 1.5 * GIB},   {"16Gi", 16 * GIB},  {"512M", 512 * MIB},
                 {" 2 t ", 2048 * GIB}, {"100B", 100},       {"80%", 8 * GIB}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Size size;
        Error error;
        assert_int_equal(size_parse(cases[i].text, &size, &error), 0);
        assert_near(size_resolve(size, 10 * GIB), cases[i].bytes, 0);
    }
}

TEST(doubtful_sizes_are_refused) {
    static const char *const cases[] = {"",     "16",   "G",    "-1G",  "0G",     "1,5G", "1.2.3G",
                                        "nanG", "1e3G", "0x1G", "101%", "16 GiG", "9999P"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        assert_true(size_parse(cases[i], &(Size){0}, &error) < 0);
    }
}

TEST(durations_and_signals) {
    static const char *const texts[] = {"90s", "5m", "2h", "1h 30min", "250ms", "10"};
    static const double seconds[] = {90, 300, 7200, 5400, 0.25, 10};
    Error error;
    double parsed;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_int_equal(duration_parse(texts[i], &parsed, &error), 0);
        assert_near(parsed, seconds[i], 0);
    }
    assert_true(duration_parse("1h30", &parsed, &error) < 0);
    int signal;
    assert_int_equal(signal_parse("sigusr1", &signal, &error), 0);
    assert_int_equal(signal, SIGUSR1);
    assert_true(signal_parse("0", &signal, &error) < 0);
}

TEST(phrases) {
    assert_string_equal(size_phrase(1.5 * GIB).text, "1.5 GiB");
    assert_string_equal(size_phrase(GIB - 1).text, "1 GiB");
    assert_string_equal(duration_phrase(6000).text, "1 h 40 min");
    assert_string_equal(size_suggest_limit(500 * MIB).text, "640M");
    assert_string_equal(size_suggest_limit(15 * GIB).text, "20G");
    assert_string_equal(duration_range_phrase(116, 360).text, "2 to 6 min");
    assert_string_equal(duration_range_phrase(20, 200).text, "20 to 200 s");
    assert_true(size_round_up(721 * MIB) == 730 * MIB && size_round_up(23.1 * GIB) == 24 * GIB);
    assert_string_equal(text_as_sentences("a.py grew (3 s; 4 s); see `x; y`").text,
                        "a.py grew (3 s; 4 s). See `x; y`.");
}

TEST(moments_as_people_type_them) {
    double now = 1.8e9, day, later;
    Error error;
    assert_true(moment_parse("7d", now, &day, &error) >= 0 && day == now - 7 * 86400);
    assert_true(moment_parse("2026-02-01", now, &day, &error) >= 0);
    assert_true(moment_parse("2026/2/1", now, &later, &error) >= 0 && later == day);
    assert_true(moment_parse("2026-02-01 14:30", now, &later, &error) >= 0 && later == day + 14.5 * 3600);
    assert_true(moment_parse("Today", now, &later, &error) >= 0 && later <= now && later > now - 25 * 3600);
    assert_true(moment_parse("yesterday", now, &day, &error) >= 0 && later - day >= 23 * 3600);
    static const char *const doubtful[] = {"2026", "01/02/2026", "2026-02-31", "26-02-01", ""};
    for (size_t i = 0; i < COUNT_OF(doubtful); i++)
        assert_int_equal(moment_parse(doubtful[i], now, &day, &error), -EINVAL);
}

TEST(users_text_stays_text) {
    assert_string_equal(text_printable("a\033[2J\n\xc2\x9b\xff\xc3\xbc\xe2\x80\xae\xe2\x80\xac").text,
                        "a\\x1b[2J\\x0a\\x9b?\xc3\xbc\\u202e\\u202c");
    char cut[4];
    text_copy_utf8(cut, sizeof cut, "ab\xc3\xbc");
    assert_string_equal(cut, "ab");
}

static void check_utf16(const char *bytes, size_t size) {
    AUTO_FCLOSE FILE *file = fmemopen((char *)bytes, size, "r");
    AUTO_FREE Lines *lines = must(calloc(1, sizeof *lines));
    Error error;
    lines->file = file;
    assert_int_equal(lines_next(lines, &error), 1);
    assert_string_equal(lines->text, "\u00fc\U0001f525");
    assert_int_equal(lines_next(lines, &error), -EBADMSG); /* half of a pair */
}

TEST(utf16_in_both_byte_orders) {
    static const char little[] = "\xff\xfe\xfc\0\x3d\xd8\x25\xdd\r\0\n\0\x3d\xd8";
    static const char big[] = "\xfe\xff\0\xfc\xd8\x3d\xdd\x25\0\r\0\n\xd8\x3d";
    check_utf16(little, sizeof little - 1);
    check_utf16(big, sizeof big - 1);
}

int test_base(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_as_people_type_them),  cmocka_unit_test(doubtful_sizes_are_refused),
        cmocka_unit_test(durations_and_signals),      cmocka_unit_test(phrases),
        cmocka_unit_test(utf16_in_both_byte_orders),  cmocka_unit_test(users_text_stays_text),
        cmocka_unit_test(moments_as_people_type_them)};
    return cmocka_run_group_tests_name("base", tests, NULL, NULL);
}

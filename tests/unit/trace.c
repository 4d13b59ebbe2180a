#include "trace/cells.h"
#include "trace/series.h"
#include "units.h"

TEST(numbers_of_every_locale) {
    static const struct {
        const char *text;
        bool grouped;
        double value;
    } cases[] = {{"1,5", false, 1.5},           {"1,234", false, 1.234},    {"1,234", true, 1234},
                 {"1.234.567", false, 1234567}, {"1.234,5", false, 1234.5}, {"1,234.5", true, 1234.5},
                 {"1 234 567", false, 1234567}, {"1'234", false, 1234},     {"1,5E+03", false, 1500}};
    double value;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_non_null(cell_number(cases[i].text, cases[i].grouped, &value));
        assert_near(value, cases[i].value, 1e-12);
    }
    assert_null(cell_number("1.2.3", false, &value));
    assert_null(cell_number("1e999", false, &value));
}

TEST(one_moment_in_many_forms) {
    static const char *const forms[] = {"2026-01-31T14:00:05Z", "2026/01/31 14:00:05.000", "31.01.2026 14:00:05",
                                        "1/31/2026 2:00:05 PM", "2026-01-31 15:30:05+0130"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        double seconds;
        assert_int_equal(cell_clock(forms[i], &seconds), CLOCK_DATED);
        assert_near(seconds, 1769868005, 0);
    }
}

TEST(a_long_series_keeps_its_extremes_in_order) {
    Series series = {0};
    for (int i = 0; i < 1000000; i++)
        series_add(&series, &(Row){.t = i, .memory = i == 123457 ? 9 : i == 765431 ? 1 : 5});
    assert_in_range(series.count, SERIES_MOST_ROWS / 2, SERIES_MOST_ROWS);
    double sum = 0;
    for (size_t i = 0; i < series.count; i++) {
        assert_true(i == 0 || series_row(&series, i).t > series_row(&series, i - 1).t);
        sum += fabs(series_row(&series, i).memory - 5);
    }
    assert_near(sum, 8, 0);
    series_finish(&series);
}

int test_trace(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_of_every_locale),
                                       cmocka_unit_test(one_moment_in_many_forms),
                                       cmocka_unit_test(a_long_series_keeps_its_extremes_in_order)};
    return cmocka_run_group_tests_name("trace", tests, NULL, NULL);
}

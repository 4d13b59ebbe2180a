#include "cli/replay/cells.h"
#include "series/series.h"
#include "units.h"

TEST(numbers_of_every_locale) {
    static const struct {
        const char *text;
        double value;
    } cases[] = {{"1,5", 1.5},        {"1,234", 1.234},       {"1.234.567", 1234567}, {"1.234,5", 1234.5},
                 {"1,234.5", 1234.5}, {"1 234 567", 1234567}, {"1'234", 1234},        {"1,5E+03", 1500}};
    double value;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_non_null(cell_number(cases[i].text, &value));
        assert_near(value, cases[i].value, 1e-12);
    }
    assert_null(cell_number("1.2.3", &value));
    assert_null(cell_number("1e999", &value));
}

TEST(one_moment_in_many_forms) {
    static const char *const forms[] = {"2026-01-31T14:00:05Z", "2026/01/31 14:00:05.000", "31.01.2026 14:00:05",
                                        "1/31/2026 2:00:05 PM", "31/01/26 14:00:05",       "1/31/26 14:00:05",
                                        "31-01-2026_14:00:05",  "2026-01-31 15:30:05+0130"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        double seconds;
        assert_int_equal(cell_clock(forms[i], false, &seconds), CLOCK_DATED);
        assert_near(seconds, 1769868005, 0);
    }
}

static void check_extremes_and_order(size_t jobs, size_t least_rows) {
    Series series = {0};
    for (int i = 0; i < 1000000; i++) {
        series_share_room(&series, jobs);
        /* The leap in time is a machine that slept for years. */
        series_add(&series, &(Row){.t = i < 900000 ? i : i + 1e8,
                                   .memory = (i == 123457   ? 9
                                              : i == 765431 ? 1
                                                            : 5) *
                                             GIB,
                                   .faults = 1e5 * i,
                                   .cpu_s = 1e3 * i,
                                   .step = 1e4 * i});
        assert_true(series.packed.size < series.max_bytes + 200);
    }
    assert_in_range(series.packed.count, least_rows, SERIES_MAX_ROWS);
    double sum = 0, last_t = -1;
    size_t early_rows = 0;
    FOR_EACH_PACKED_ROW (cursor, &series.packed) {
        assert_true(packed_rows_time(&cursor) > last_t);
        last_t = packed_rows_time(&cursor);
        early_rows += last_t < 900000;
        sum += fabs(packed_rows_row(&cursor).memory / GIB - 5);
    }
    assert_near(sum, 8, 0);
    assert_true(early_rows > least_rows / 3);
    series_finish(&series);
}

TEST(a_long_series_keeps_its_extremes_in_order) {
    check_extremes_and_order(1, SERIES_MAX_ROWS / 2);
    check_extremes_and_order(4000, 400);
}

TEST(packed_rows_give_back_what_they_were_given) {
    Row rows[] = {
        {.t = -1.25, .memory = 1024 * GIB + KIB, .step = NAN, .faults = 1e15 + 1},
        {.t = 1.8e9 + 0.01, .memory = NAN, .step = 7, .gpu_count = 2, .gpus = {{KIB, NAN, 0}, {GIB, MIB, NAN}}},
        {.t = 1.8e9 + 0.01, .memory = 0, .step = 3}};
    PackedRows packed = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        packed_rows_add(&packed, &rows[i]);
    Row *given = rows;
    FOR_EACH_PACKED_ROW (cursor, &packed) {
        Row row = packed_rows_row(&cursor);
        assert_int_equal(row.gpu_count, 2);
        for (int i = 0; i < ROW_COLUMNS + 2 * GPU_COLUMNS; i++) {
            int of_gpus = i - ROW_COLUMNS;
            size_t place = (size_t)(of_gpus / GPU_COLUMNS);
            double got = of_gpus < 0 ? *row_cell(&row, i) : *row_gpu_cell(&row, place, of_gpus % GPU_COLUMNS),
                   wanted = of_gpus < 0 ? *row_cell(given, i) : *row_gpu_cell(given, place, of_gpus % GPU_COLUMNS);
            assert_true(got == wanted || (isnan(got) && isnan(wanted)));
        }
        given++;
    }
    assert_int_equal(given - rows, COUNT_OF(rows));
    packed_rows_finish(&packed);
}

static void check_read_as(const char *csv, const char *wanted) {
    CLEANUP(series_finish) Series series = {0};
    CLEANUP(monitor_destroy) Monitor *monitor = monitor_create();
    series_from_csv(&series, monitor, csv);
    AUTO_FREE char *again = series_to_csv(&series, monitor, SERIES_WHOLE);
    assert_string_equal(again, wanted);
}

#define HEADER "t,mem_kb,workers_kb,shmem_kb,swap_kb,procs,fds,cpu_s,minflt,step,held_s"

TEST(a_stored_series_reads_back_as_it_was_written) {
    static const char whole[] = HEADER ",gpu_0_kb,gpu_0_allocated_kb,gpu_0_cached_kb\n"
                                       "0.50,1024,0,0,0,1,,0.25,77,,0.00,,,\n"
                                       "86400.01,1073741824,5,6,7,2,9,1.50,78,3,0.10,2048,1024,\n";
    check_read_as(whole, whole);
    check_read_as("t,mem_kb\n1,2\n2,x\n3,4\n", HEADER "\n1.00,2,,,,,,,,,\n");
    check_read_as("t,mem_kb\n1,2,3\n", HEADER "\n");
    check_read_as("t,rss\n1,2\n", HEADER "\n");
    check_read_as(NULL, HEADER "\n");
}

int test_trace(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_of_every_locale),
                                       cmocka_unit_test(one_moment_in_many_forms),
                                       cmocka_unit_test(a_stored_series_reads_back_as_it_was_written),
                                       cmocka_unit_test(packed_rows_give_back_what_they_were_given),
                                       cmocka_unit_test(a_long_series_keeps_its_extremes_in_order)};
    return cmocka_run_group_tests_name("trace", tests, NULL, NULL);
}

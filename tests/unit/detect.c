#include <string.h>

#include "record/evidence.h"
#include "units.h"

typedef struct Run {
    Resource *memory;
    const Assessment *now;
    int alarms; /* times that one was raised */
} Run;

/* Two samples a second, and the step given by `steps` if there is one. Valid until the next call. */
static Run run_curve(double (*curve)(double), double (*steps)(double), double seconds, double limit) {
    static Monitor *monitor;
    monitor_destroy(&monitor);
    monitor = monitor_create();
    Run run = {.memory = &monitor->resources[RESOURCE_MEMORY]};
    run.now = &run.memory->detector.assessment;
    run.memory->limit = limit;
    for (int i = 0; i <= 2 * seconds; i++) {
        double t = i / 2.0;
        bool before = verdict_is_alarm(run.now->verdict);
        monitor_sample(monitor, &(Reading){t, steps ? floor(steps(t)) : 0, {curve(t), NAN, NAN}, {0, 0, 0}, 0});
        run.alarms += !before && verdict_is_alarm(run.now->verdict);
    }
    return run;
}

static double line(double t) {
    return GIB + MIB * t;
}

static double four_a_second(double t) {
    return 4 * t;
}

TEST(a_line_gives_its_rate_and_time_left) {
    Run run = run_curve(line, four_a_second, 200, 2 * GIB);
    assert_int_equal(run.now->verdict, VERDICT_LEAK);
    assert_near(run.now->forecast.per_step, MIB / 4, 0.02);
    assert_near(run.now->forecast.eta_s, 824, 0.02);
    assert_near(run.now->forecast.eta_steps, 4 * 824, 0.03);
    assert_non_null(strstr(evidence_reasons(run.memory).text, "in a straight line"));
}

static double after_start_up(double t) {
    return 20 * fmax(t - 6, 0);
}

static double line_after_start_up(double t) {
    return GIB + after_start_up(t) * MIB;
}

TEST(start_up_does_not_count_as_slow_steps) {
    for (int seconds = 42; seconds < 100; seconds += 3)
        assert_near(run_curve(line_after_start_up, after_start_up, seconds, 9 * GIB).now->forecast.per_step, MIB, 0.03);
}

static double slow_start_up(double t) {
    return 25 * MIB * fmin(t, 34);
}

static double steps_after_compiling(double t) {
    return 20 * fmax(t - 28, 0);
}

TEST(a_slow_start_up_is_no_leak_once_steps_have_begun) {
    assert_int_equal(run_curve(slow_start_up, NULL, 120, 9 * GIB).alarms, 1);
    assert_int_equal(run_curve(slow_start_up, steps_after_compiling, 120, 9 * GIB).alarms, 0);
    assert_int_equal(run_curve(line, steps_after_compiling, 60, 9 * GIB).alarms, 1);
}

TEST(a_cache_is_no_leak_before_its_first_report_or_after_a_flush) {
    CLEANUP(monitor_destroy) Monitor *monitor = monitor_create();
    const Resource *gpu = monitor->gpus[monitor_place_gpu(monitor, "0")];
    for (int i = 0; i < 200; i++) {
        double cached = 30 * MIB * (i % 190);
        GpuFigures figures = {500 * MIB + cached, i < 4 ? NAN : 50 * MIB, i < 4 ? NAN : cached};
        monitor_take_gpus(monitor, &(Reading){.t = i / 2.0}, &figures, true);
        assert_false(verdict_is_alarm(gpu->detector.assessment.verdict));
    }
    assert_int_equal(gpu->detector.assessment.verdict, VERDICT_GROWING);
}

TEST(a_leak_that_has_let_go_of_everything_is_not_levelling_off) {
    Run run = run_curve(line, NULL, 100, 2 * GIB);
    detector_sample(&run.memory->detector, &(Sample){.t = 100.5}, 2 * GIB);
    assert_int_equal(run.now->verdict, VERDICT_LEAK);
}

static double line_with_spikes(double t) {
    return line(t) + (fmod(t, 20) >= 18 ? 500 * MIB : 0);
}

TEST(the_peaks_set_the_time_left) {
    assert_near(run_curve(line_with_spikes, NULL, 300, 2 * GIB).now->forecast.eta_s, 1024 - 500 - 300, 0.1);
}

static double parabola(double t) {
    return GIB + 10 * KIB * t * t;
}

TEST(acceleration_shortens_the_time_left) {
    Run run = run_curve(parabola, NULL, 100, parabola(200));
    assert_int_equal(run.now->trend.shape, SHAPE_ACCELERATING);
    assert_near(run.now->forecast.eta_s, 100, 0.2);
}

static double saturating(double t) {
    return 2 * GIB - GIB * exp(-t / 100);
}

TEST(levelling_off_is_said_and_then_resolves) {
    Run run = run_curve(saturating, NULL, 200, 4 * GIB);
    assert_near(run.now->forecast.plateau, 2 * GIB, 0.03);
    assert_true(isnan(run.now->forecast.eta_s));
    run = run_curve(saturating, NULL, 800, 4 * GIB);
    assert_false(verdict_is_alarm(run.now->verdict));
    assert_int_equal(run.alarms, 1);
}

static double long_teeth(double t) {
    return GIB + MIB * fmod(t, 600);
}

TEST(only_the_first_of_long_teeth_raises_an_alarm) {
    assert_int_equal(run_curve(long_teeth, NULL, 20000, 64 * GIB).alarms, 1);
}

static double ramped_stairs(double t) {
    return GIB + MIB * (60 * floor(t / 300) + fmin(fmod(t, 300), 60));
}

TEST(an_alarm_that_came_back_waits_out_the_next_lull) {
    Run run = run_curve(ramped_stairs, NULL, 20000, 64 * GIB);
    assert_int_equal(run.now->verdict, VERDICT_LEAK);
    assert_in_range(run.alarms, 1, 2);
}

static double late_and_fast(double t) {
    return GIB + 20 * MIB * fmax(t - 86400, 0);
}

TEST(a_fast_leak_in_an_old_job_is_not_kept_waiting) {
    assert_int_equal(run_curve(late_and_fast, NULL, 86400 + 90, 16 * GIB).now->verdict, VERDICT_LEAK);
}

static double slowing_steps(double t) {
    return 40 * sqrt(t);
}

static double stuck_in_a_step(double t) {
    return fmin(t, 2);
}

TEST(steps_add_to_the_evidence) {
    assert_non_null(strstr(evidence_reasons(run_curve(line, slowing_steps, 200, INFINITY).memory).text, "% slower"));
    assert_non_null(
        strstr(evidence_reasons(run_curve(line, stuck_in_a_step, 200, INFINITY).memory).text, "inside one step"));
}

static double gathers_outputs(double t) {
    return GIB + 4 * MIB * fmax(t - 100, 0);
}

static double steps_until_the_evaluation(double t) {
    return 20 * fmin(t, 103);
}

TEST(an_evaluation_grows_inside_one_step_and_has_one_alarm) {
    for (int seconds = 145; seconds < 600; seconds += 50) {
        Run run = run_curve(gathers_outputs, steps_until_the_evaluation, seconds, 9 * GIB);
        Text headline = evidence_headline(run.memory, false);
        assert_true(run.alarms == 1 && run.now->verdict == VERDICT_LEAK && isnan(run.now->forecast.per_step));
        assert_true(strstr(headline.text, "inside one step") && !strstr(headline.text, "loading"));
    }
}

TEST(growth_before_any_step_may_be_loading) {
    assert_non_null(
        strstr(evidence_headline(run_curve(line, NULL, 100, INFINITY).memory, false).text, "may be loading"));
    assert_null(strstr(evidence_headline(run_curve(line, NULL, 4000, INFINITY).memory, false).text, "may be loading"));
}

/* Counted every two to four seconds. */
static double counted_line(double t) {
    return line(3 * floor(t / 3) + sin(floor(t / 3)));
}

static double sprint(double t) {
    return (20 + 9 * t) * MIB;
}

TEST(a_runaway_that_makes_up_for_a_throttle_keeps_its_own_rate) {
    Run run = run_curve(sprint, NULL, 10, 120 * MIB);
    Detector *detector = &run.memory->detector;
    assert_int_equal(run.now->verdict, VERDICT_RUNAWAY);
    for (int i = 1; i <= 10; i++) {
        detector->held_s = 0.04 * i;
        detector_poll(detector, &(Sample){.t = 10 + 0.06 * i, .value = sprint(10 + 0.1 * i)}, 120 * MIB);
    }
    assert_near(run.now->forecast.rate_per_s, 9 * MIB, 0.02);
}

TEST(a_rough_line_is_not_taken_for_a_curve) {
    for (int seconds = 45; seconds < 300; seconds++)
        assert_near(run_curve(counted_line, NULL, seconds, 20 * GIB).now->forecast.eta_s, 19 * 1024 - seconds, 0.15);
}

int test_detect(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_line_gives_its_rate_and_time_left),
                                       cmocka_unit_test(start_up_does_not_count_as_slow_steps),
                                       cmocka_unit_test(a_leak_that_has_let_go_of_everything_is_not_levelling_off),
                                       cmocka_unit_test(a_slow_start_up_is_no_leak_once_steps_have_begun),
                                       cmocka_unit_test(a_cache_is_no_leak_before_its_first_report_or_after_a_flush),
                                       cmocka_unit_test(the_peaks_set_the_time_left),
                                       cmocka_unit_test(acceleration_shortens_the_time_left),
                                       cmocka_unit_test(levelling_off_is_said_and_then_resolves),
                                       cmocka_unit_test(only_the_first_of_long_teeth_raises_an_alarm),
                                       cmocka_unit_test(an_alarm_that_came_back_waits_out_the_next_lull),
                                       cmocka_unit_test(a_fast_leak_in_an_old_job_is_not_kept_waiting),
                                       cmocka_unit_test(steps_add_to_the_evidence),
                                       cmocka_unit_test(an_evaluation_grows_inside_one_step_and_has_one_alarm),
                                       cmocka_unit_test(growth_before_any_step_may_be_loading),
                                       cmocka_unit_test(a_runaway_that_makes_up_for_a_throttle_keeps_its_own_rate),
                                       cmocka_unit_test(a_rough_line_is_not_taken_for_a_curve)};
    return cmocka_run_group_tests_name("detect", tests, NULL, NULL);
}

/* For known growth, whatever is done to the job: the rate is true, and the figures of its messages agree. */
#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "record/evidence.h"
#include "series/series.h"
#include "units.h"

#define TICK_S 0.01
#define SAMPLE_S 0.5
#define CASES 300

typedef struct Scene {
    unsigned short random[3];
    double per_step, step_s;
    double waiting_share; /* of a step; that goes on while the job is held */
    bool reports_steps;
    Monitor *monitor;
    Series series;
    double t, held_s, steps, waited_s, sampled_s, limit;
} Scene;

static double uniform(Scene *scene, double low, double high) {
    return low + (high - low) * erand48(scene->random);
}

static double bytes_of(const Scene *scene) {
    return GIB + floor(scene->steps) * scene->per_step;
}

static void look(Scene *scene, bool may_sample) {
    Row row = {.t = scene->t,
               .memory = bytes_of(scene),
               .processes = NAN,
               .descriptors = NAN,
               .held_s = scene->held_s,
               .step = scene->reports_steps ? floor(scene->steps) : 0};
    Reading reading = row_to_reading(&row);
    scene->monitor->resources->limit = scene->limit;
    if (!may_sample || reading.t < scene->sampled_s + SAMPLE_S) {
        monitor_poll(scene->monitor, &reading);
        return;
    }
    scene->sampled_s = reading.t;
    monitor_sample(scene->monitor, &reading);
    series_add(&scene->series, &row);
}

static void run(Scene *scene, double seconds, double running_share, bool is_watched) {
    for (int tick = 0; tick * TICK_S < seconds; tick++) {
        bool is_held = fmod(tick * TICK_S, 1) >= running_share;
        scene->t += TICK_S;
        scene->held_s += is_held ? TICK_S : 0;
        scene->waited_s += is_held && running_share > 0 ? TICK_S * scene->waiting_share : 0;
        if (!is_held) {
            scene->steps += (TICK_S + scene->waited_s) / scene->step_s;
            scene->waited_s = 0;
        }
        if (is_watched && tick % 5 == 0)
            look(scene, !is_held);
    }
}

/* The store is some seconds behind, and the new daemon comes some seconds later. */
static void restart(Scene *scene) {
    AUTO_FREE char *csv = series_to_csv(&scene->series, scene->monitor, SERIES_WHOLE);
    run(scene, uniform(scene, 1, 40), 1, false);
    series_finish(&scene->series);
    monitor_destroy(&scene->monitor);
    scene->monitor = monitor_create();
    scene->monitor->resources->limit = scene->limit;
    series_from_csv(&scene->series, scene->monitor, csv);
    FOR_EACH_PACKED_ROW (cursor, &scene->series.packed) {
        Row row = packed_rows_row(&cursor);
        Reading reading = row_to_reading(&row);
        row_feed(&row, &reading, scene->monitor);
    }
}

static double size_after(const char *text, const char *words) {
    char *unit, name[8] = "";
    assert_non_null(strstr(text, words));
    double amount = strtod(strstr(text, words) + strlen(words), &unit);
    sscanf(unit, " %7[A-Za-z]", name);
    return amount * size_unit_bytes(name);
}

static void check(const Scene *scene) {
    const Resource *memory = scene->monitor->resources;
    const Assessment *assessment = &memory->detector.assessment;
    const Forecast *forecast = &assessment->forecast;
    double rate = scene->per_step / scene->step_s, span_s = trend_span(&assessment->trend);
    assert_int_equal(assessment->verdict, VERDICT_LEAK);
    assert_near(forecast->rate_per_s, rate, 0.1);
    assert_near(forecast->eta_s, (scene->limit - bytes_of(scene)) / rate, 0.12);
    assert_true(forecast->eta_low_s <= forecast->eta_s && forecast->eta_s <= forecast->eta_high_s);
    Text headline = evidence_headline(memory, false), reasons = evidence_reasons(memory);
    double grown = size_after(reasons.text, " by ");
    assert_near(grown / span_s, rate, 0.1);
    assert_true(span_s <= scene->t && strstr(reasons.text, duration_phrase(span_s).text));
    assert_non_null(strstr(reasons.text, "in a straight line"));
    assert_null(strstr(reasons.text, "slower"));
    if (!scene->reports_steps)
        return;
    assert_near(size_after(headline.text, "is leaking "), scene->per_step, 0.1);
    assert_near(strtod(strstr(reasons.text, "over ") + strlen("over "), NULL) * scene->per_step, grown, 0.1);
    assert_near(forecast->eta_steps * scene->per_step, scene->limit - bytes_of(scene), 0.1);
}

TEST(figures_are_true_through_throttles_pauses_raised_limits_and_restarts) {
    for (unsigned short seed = 1; seed <= CASES; seed++) {
        Scene scene = {.random = {seed, (unsigned short)(seed * 7919), (unsigned short)(seed * 104729)},
                       .limit = 64 * GIB};
        scene.monitor = monitor_create();
        scene.per_step = uniform(&scene, 100, 2000) * KIB;
        scene.step_s = uniform(&scene, 0.02, 0.4);
        scene.waiting_share = seed % 3 / 2.0;
        scene.reports_steps = seed % 2;
        run(&scene, uniform(&scene, 50, 200), 1, true);
        for (int event = 0; event < 4; event++) {
            int kind = (int)uniform(&scene, 0, 3);
            if (kind == 0) {
                run(&scene, uniform(&scene, 5, 120), uniform(&scene, 0.2, 0.75), true);
            } else if (kind == 1) {
                run(&scene, uniform(&scene, 5, 120), 0, true);
                scene.limit *= 2;
                look(&scene, false);
            } else {
                restart(&scene);
                run(&scene, 1, 1, true);
            }
            for (int later = 0; later < 6; later++) {
                check(&scene);
                run(&scene, uniform(&scene, 1, 8), 1, true);
            }
        }
        series_finish(&scene.series);
        monitor_destroy(&scene.monitor);
    }
}

int test_figures(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_are_true_through_throttles_pauses_raised_limits_and_restarts)};
    return cmocka_run_group_tests_name("figures", tests, NULL, NULL);
}

#include "policy/culprit.h"
#include "policy/ladder.h"
#include "units.h"

typedef struct Bench {
    Monitor *monitor;
    Ladder ladder;
    Policy policy;
    Situation situation;
} Bench;

/* A limit of 1000 MiB, and a look each second. Valid until the next call. */
static Bench make_bench(void) {
    static Monitor *monitor;
    monitor_destroy(&monitor);
    monitor = monitor_create();
    monitor->resources[RESOURCE_MEMORY].limit = 1000 * MIB;
    return (Bench){.monitor = monitor,
                   .policy = {.on_limit = RESPONSE_TERMINATE, .grace_s = 5, .checkpoint_lead_s = 60},
                   .situation = {.next_look_s = 1, .exact = true, .can_checkpoint = true, .machine_room = INFINITY}};
}

static Action look(Bench *bench, double mib) {
    bench->situation.t++;
    monitor_sample(bench->monitor, &(Reading){.t = bench->situation.t, .used = {mib * MIB, NAN, NAN}});
    return ladder_decide(&bench->ladder, &bench->policy, bench->monitor, &bench->situation).action;
}

static int count(Bench *bench, Action action, double from_mib, double step_mib, int looks) {
    int found = 0;
    for (int i = 0; i < looks; i++)
        found += look(bench, from_mib + i * step_mib) == action;
    return found;
}

TEST(an_estimate_ends_nothing) {
    Bench bench = make_bench();
    bench.situation.exact = false;
    assert_int_equal(look(&bench, 2000), ACTION_CONFIRM);
    bench.situation.exact = true;
    assert_int_equal(look(&bench, 990), ACTION_NONE);
}

TEST(the_ceiling_is_no_reason_to_end_a_job) {
    Bench bench = make_bench();
    bench.monitor->resources[RESOURCE_MEMORY].ceiling = 100 * MIB;
    assert_int_equal(count(&bench, ACTION_NONE, 50, 5, 100), 100);
}

TEST(a_checkpoint_is_asked_once_and_again_after_a_raised_limit) {
    Bench bench = make_bench();
    bench.policy.checkpoints = true;
    assert_int_equal(count(&bench, ACTION_CHECKPOINT, 500, 2, 180), 0);
    assert_int_equal(count(&bench, ACTION_CHECKPOINT, 860, 2, 65), 1);
    bench.monitor->resources[RESOURCE_MEMORY].limit = 1200 * MIB;
    ladder_limit_raised(&bench.ladder);
    assert_int_equal(count(&bench, ACTION_CHECKPOINT, 990, 2, 100), 1);
}

TEST(a_saving_job_has_room_and_time_but_not_without_end) {
    Bench bench = make_bench();
    bench.policy.checkpoints = true;
    assert_int_equal(look(&bench, 1010), ACTION_CHECKPOINT);
    assert_int_equal(count(&bench, ACTION_NONE, 1010, 0, 4), 4);
    assert_int_equal(look(&bench, 1010), ACTION_TERMINATE);
    assert_int_equal(look(&bench, 1030), ACTION_KILL);
}

TEST(a_throttle_is_bounded) {
    Bench bench = make_bench();
    bench.situation.can_throttle = true;
    bench.policy.on_limit = RESPONSE_PAUSE;
    look(&bench, 950);
    bench.monitor->resources[RESOURCE_MEMORY].detector.assessment.sprint_s = 1; /* and stays a second away */
    int throttled = 0;
    for (int i = 0; i < 100; i++) {
        bench.situation.t++;
        ladder_decide(&bench.ladder, &bench.policy, bench.monitor, &bench.situation);
        throttled += bench.ladder.stage == STAGE_THROTTLED;
    }
    assert_int_equal(throttled, 30);
}

static Suspect suspect(void *job, double rise_mib, double used_mib, double earlier_mib) {
    return (Suspect){
        .job = job, .rise = {.amount = rise_mib * MIB, .earlier_high = earlier_mib * MIB}, .used = used_mib * MIB};
}

/* NULL unless exactly one is guilty. */
static void *chosen(Suspect *suspects, size_t number) {
    size_t guilty = culprit_choose(suspects, number, 64 * MIB);
    assert_true(guilty <= 1);
    for (size_t i = 0; i < number; i++)
        if (suspects[i].is_guilty)
            return suspects[i].job;
    return NULL;
}

TEST(equal_leakers_are_guilty_together_and_a_slow_one_is_not) {
    int job;
    Suspect ranks[] = {suspect(&job, 100, 110, 10), suspect(&job, 101, 111, 10), suspect(&job, 99, 109, 10),
                       suspect(&job, 10, 500, 490), suspect(NULL, 20, 90, 90)};
    assert_int_equal(culprit_choose(ranks, COUNT_OF(ranks), 64 * MIB), 3);
    assert_true(ranks[2].is_guilty && !ranks[3].is_guilty && !ranks[4].is_guilty);

    Suspect beside_a_stranger[] = {suspect(&job, 100, 110, 10), suspect(&job, 100, 110, 10),
                                   suspect(NULL, 300, 390, 90)};
    assert_null(chosen(beside_a_stranger, COUNT_OF(beside_a_stranger)));

    Suspect in_a_script[] = {suspect(&job, 200, 900, 700), suspect(&job, 100, 110, 10), suspect(&job, 100, 110, 10)};
    in_a_script[0].encloses = in_a_script[1].nested = in_a_script[2].nested = true;
    assert_int_equal(culprit_choose(in_a_script, COUNT_OF(in_a_script), 64 * MIB), 2);
    assert_false(in_a_script[0].is_guilty);

    int hog;
    Suspect three_deep[] = {suspect(&job, 400, 400, 0), suspect(&job, 400, 400, 0), suspect(&job, 400, 400, 0),
                            suspect(&hog, 600, 600, 0)};
    three_deep[0].encloses = three_deep[1].encloses = three_deep[1].nested = three_deep[2].nested = true;
    assert_ptr_equal(chosen(three_deep, COUNT_OF(three_deep)), &hog);
    assert_null(
        chosen((Suspect[]){suspect(&hog, 450, 450, 0), suspect(&job, 160, 160, 0), suspect(NULL, 390, 390, 0)}, 3));
}

TEST(the_harsher_of_the_owners_and_the_administrators_response_holds) {
    Bench bench = make_bench();
    bench.policy = (Policy){.on_limit = RESPONSE_INTERRUPT, .overrules_at_reserve = true, .at_reserve = RESPONSE_KILL};
    bench.situation.blamed = true;
    assert_int_equal(look(&bench, 1010), ACTION_KILL);
}

/* A leak of 2 MiB a second, up to the moment at which its cause has been found. */
static Bench make_explained_leak(void) {
    Bench bench = make_bench();
    bench.policy.on_leak = RESPONSE_TERMINATE;
    bench.situation.explaining = true;
    assert_int_equal(count(&bench, ACTION_NONE, 100, 2, 120), 120);
    assert_int_equal(bench.monitor->resources[RESOURCE_MEMORY].detector.assessment.verdict, VERDICT_LEAK);
    bench.situation.explaining = false;
    return bench;
}

TEST(on_leak_acts_only_on_growth_that_goes_on) {
    Bench bench = make_explained_leak();
    assert_int_equal(count(&bench, ACTION_TERMINATE, 340, 2, 20), 1);
    bench = make_explained_leak();
    assert_int_equal(count(&bench, ACTION_NONE, 338, 0, 3) + count(&bench, ACTION_NONE, 370, 0, 3), 6);
    assert_int_equal(count(&bench, ACTION_NONE, 338, 0, 200), 200);
    bench = make_explained_leak();
    assert_int_equal(count(&bench, ACTION_NONE, 12, 0.1, 30), 30);
}

TEST(the_culprit_is_the_grower_and_not_the_largest) {
    int large, small;
    assert_ptr_equal(
        chosen((Suspect[]){suspect(&large, 0, 550, 550), suspect(&small, 300, 300, 0), suspect(NULL, 5, 90, 90)}, 3),
        &small);
    assert_null(chosen((Suspect[]){suspect(&large, 100, 650, 550), suspect(NULL, 250, 340, 90)}, 2));
    assert_null(chosen((Suspect[]){suspect(&large, 100, 650, 650), suspect(NULL, 0, 340, 340)}, 2));
    assert_null(chosen((Suspect[]){suspect(&large, 5, 650, 645), suspect(NULL, 0, 340, 340)}, 2));
}

TEST(the_innermost_job_is_the_culprit) {
    int outer, inner;
    Suspect suspects[] = {suspect(&outer, 301, 800, 500), suspect(&inner, 300, 300, 0)};
    suspects[1].nested = true;
    assert_ptr_equal(chosen(suspects, 2), &inner);
}

TEST(free_swap_helps_only_until_it_is_being_filled) {
    Supply supply = {.total = GIB, .available = 40 * MIB, .swap_free = GIB};
    assert_false(culprit_at_reserve(&supply, 64 * MIB, 0));
    assert_true(culprit_at_reserve(&supply, 64 * MIB, 100 * MIB));
    supply.swap_free = 0;
    assert_true(culprit_at_reserve(&supply, 64 * MIB, 0));
}

static double chance(unsigned *seed) {
    return rand_r(seed) / (RAND_MAX + 1.0);
}

/* Stretches of rest, leaks, sprints, spikes and falls, under any settings. */
static void live_at_random(unsigned seed, size_t *counts) {
    static const Response on_limits[] = {RESPONSE_ALERT, RESPONSE_PAUSE, RESPONSE_TERMINATE, RESPONSE_KILL,
                                         RESPONSE_INTERRUPT};
    unsigned state = seed * 2654435761U;
    Bench bench = make_bench();
    Ladder *ladder = &bench.ladder;
    bench.policy = (Policy){.on_leak = (Response)(4 * chance(&state)),
                            .on_limit = on_limits[(int)(5 * chance(&state))],
                            .checkpoints = chance(&state) < 0.5,
                            .checkpoint_lead_s = 300 * chance(&state),
                            .grace_s = 20 * chance(&state)};
    bench.situation.can_throttle = true;
    double mib = 900 * chance(&state), rate = 0;
    bool was_over = false;
    for (int i = 0; i < 1500 && !ladder_is_ending(ladder); i++) {
        if (i >= 600 || chance(&state) < 0.015) /* in the end it rests */
            rate = i >= 600 || chance(&state) < 0.3
                       ? 0
                       : pow(10, 3.5 * chance(&state) - 1.5) * (chance(&state) < 0.25 ? -1 : 1);
        mib = clamp(mib + rate, 10, 1500);
        bench.monitor->resources[RESOURCE_MEMORY].ceiling =
            i < 600 && chance(&state) < 0.05 ? MIB * mib * chance(&state) : INFINITY;
        double held = mib + (i < 600 && chance(&state) < 0.02 ? 200 * chance(&state) : 0);
        Action action = look(&bench, held);
        counts[action]++;
        was_over = was_over || held >= 1000;
        bool chose_it = ladder->end_reason == REASON_LEAK && bench.policy.on_leak == RESPONSE_TERMINATE;
        if (ladder_is_ending(ladder) && !chose_it &&
            (held < 1000 || bench.policy.on_limit == RESPONSE_ALERT || bench.policy.on_limit == RESPONSE_PAUSE))
            fail_msg("seed %u: ended at %.0f MiB", seed, held);
        if ((action == ACTION_PAUSE || action == ACTION_INTERRUPT) && !was_over &&
            bench.policy.on_leak != RESPONSE_PAUSE)
            fail_msg("seed %u: held below its limit", seed);
        if (ladder->stage == STAGE_THROTTLED && ladder->reason != REASON_LEAK &&
            bench.situation.t - ladder->since_t > 31)
            fail_msg("seed %u: throttled for too long", seed);
        if (ladder->stage == STAGE_PAUSED && chance(&state) < 0.1)
            ladder_request(ladder, STAGE_FREE, false, bench.situation.t);
    }
    if (ladder->stage == STAGE_THROTTLED && !ladder_is_ending(ladder))
        fail_msg("seed %u: a throttle was never released", seed);
}

TEST(only_facts_end_a_job_and_every_throttle_is_released) {
    size_t counts[ACTION_KILL + 1] = {0};
    for (unsigned seed = 1; seed <= 1000; seed++)
        live_at_random(seed, counts);
    for (Action action = ACTION_ALERT; action <= ACTION_KILL; action++)
        assert_true(counts[action] > 10);
}

TEST(an_ending_that_a_new_daemon_takes_up_gets_its_whole_grace) {
    Bench bench = make_bench();
    bench.situation.t = 100;
    ladder_restore(&bench.ladder, &(StoredLadder){.is_ending = true, .end_reason = REASON_LEAK}, &bench.policy, 100);
    assert_int_equal(count(&bench, ACTION_NONE, 500, 0, 4), 4);
    assert_int_equal(look(&bench, 500), ACTION_KILL);
    assert_int_equal(bench.ladder.end_reason, REASON_LEAK);
}

TEST(a_raised_limit_saves_a_job_unless_its_owner_has_stopped_it) {
    for (int is_stopped = 0; is_stopped < 2; is_stopped++) {
        Bench bench = make_bench();
        bench.policy.checkpoints = true;
        assert_int_equal(look(&bench, 1010), ACTION_CHECKPOINT);
        if (is_stopped)
            ladder_stop_while_ending(&bench.ladder);
        ladder_limit_raised(&bench.ladder);
        assert_int_equal(ladder_is_ending(&bench.ladder), is_stopped);
    }
}

int test_policy(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_estimate_ends_nothing),
        cmocka_unit_test(the_ceiling_is_no_reason_to_end_a_job),
        cmocka_unit_test(a_checkpoint_is_asked_once_and_again_after_a_raised_limit),
        cmocka_unit_test(a_saving_job_has_room_and_time_but_not_without_end),
        cmocka_unit_test(a_throttle_is_bounded),
        cmocka_unit_test(an_ending_that_a_new_daemon_takes_up_gets_its_whole_grace),
        cmocka_unit_test(a_raised_limit_saves_a_job_unless_its_owner_has_stopped_it),
        cmocka_unit_test(only_facts_end_a_job_and_every_throttle_is_released),
        cmocka_unit_test(the_culprit_is_the_grower_and_not_the_largest),
        cmocka_unit_test(the_innermost_job_is_the_culprit),
        cmocka_unit_test(equal_leakers_are_guilty_together_and_a_slow_one_is_not),
        cmocka_unit_test(the_harsher_of_the_owners_and_the_administrators_response_holds),
        cmocka_unit_test(on_leak_acts_only_on_growth_that_goes_on),
        cmocka_unit_test(free_swap_helps_only_until_it_is_being_filled)};
    return cmocka_run_group_tests_name("policy", tests, NULL, NULL);
}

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

static void *chosen(Suspect *suspects, size_t number) {
    const Suspect *culprit = culprit_choose(suspects, number, 64 * MIB);
    return culprit ? culprit->job : NULL;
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

int test_policy(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_estimate_ends_nothing),
                                       cmocka_unit_test(the_ceiling_is_no_reason_to_end_a_job),
                                       cmocka_unit_test(a_checkpoint_is_asked_once_and_again_after_a_raised_limit),
                                       cmocka_unit_test(a_saving_job_has_room_and_time_but_not_without_end),
                                       cmocka_unit_test(a_throttle_is_bounded),
                                       cmocka_unit_test(the_culprit_is_the_grower_and_not_the_largest),
                                       cmocka_unit_test(the_innermost_job_is_the_culprit),
                                       cmocka_unit_test(free_swap_helps_only_until_it_is_being_filled)};
    return cmocka_run_group_tests_name("policy", tests, NULL, NULL);
}

#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/macros.h"
#include "fixture.h"

#define TEST(name) static void name(UNUSED void **state)

#define assert_near(value, expected, share)                                                                            \
    do {                                                                                                               \
        double got_ = (value), wanted_ = (expected);                                                                   \
        if (!(fabs(got_ - wanted_) <= (share)*fabs(wanted_)))                                                          \
            fail_msg("%s is %g, and not within %g%% of %g", #value, got_, 100.0 * (share), wanted_);                   \
    } while (0)

#define IN_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int test_base(void);
int test_control(void);
int test_detect(void);
int test_figures(void);
int test_helper(void);
int test_record(void);
int test_drm(void);
int test_policy(void);
int test_sample(void);
int test_trace(void);

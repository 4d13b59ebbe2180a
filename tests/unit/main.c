#include "units.h"

int main(void) {
    int failed = test_base() + test_detect() + test_figures() + test_drm() + test_policy() + test_sample() +
                 test_trace() + test_record() + test_helper() + test_control();
    return failed > 0;
}

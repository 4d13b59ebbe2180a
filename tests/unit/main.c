#include "units.h"

int main(void) {
    int failed = test_base() + test_detect() + test_drm() + test_policy() + test_sample() + test_trace();
    return failed > 0;
}

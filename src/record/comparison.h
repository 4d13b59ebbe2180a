/* Two runs side by side: `a` is the one before. Pure. */
#pragma once

#include "record/record.h"

/* docs/openapi.yaml describes it. */
json_t *comparison_make(const Record *a, const Record *b);

typedef enum BaselineVerdict { BASELINE_MET, BASELINE_TOO_SHORT, BASELINE_EXCEEDED } BaselineVerdict;

/* Whether peak or growth, of the host or of the fullest GPU, is worse by more than that share. It appends its figures.
 */
BaselineVerdict comparison_judge(const Record *baseline, const Record *record, double margin, Text *finding);

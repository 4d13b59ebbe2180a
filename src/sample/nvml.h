/* NVIDIA's GPUs. The library is loaded at the first call, and any call into it may hang for good. */
#pragma once

#include "sample/survey.h"

void nvml_survey(Survey *survey);

/* NVIDIA's GPUs. The library is loaded at the first call, and any call into it may hang for good. */
#pragma once

#include "gpu/survey.h"

void nvml_survey(Survey *survey);

/* Why a job ran out of memory on a GPU. */
#pragma once

#include "diagnose/message.h"
#include "guard/registry.h"

/* Gives the incident its verdict and its advice, and adds the figures to its text. */
void gpu_verdict_explain(const Registry *registry, const Job *job, const UncaughtError *error, Incident *incident);

/* A leak that the footprint's swings hide: blocks from one site that stay, and of every age alike. */
#pragma once

#include "diagnose/held.h"
#include "guard/job.h"

/* The time over which to look, on the job's own clock. Its length is 0 unless the job is taking steps. */
typedef struct PileWindow {
    double start_t, seconds;
    double from_s, to_s; /* the same, of CLOCK_MONOTONIC */
} PileWindow;

PileWindow piles_window(const Job *job);

/* Tells the detector what the reader found for that window. */
void piles_take_held(Job *job, const PileWindow *window, const Held *held);

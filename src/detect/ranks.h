/* Which rank of a distributed job its growth is in. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_RANKS 256
#define RANK_FLOORS 64

typedef enum Side { SIDE_HOST, SIDE_GPU } Side;

typedef struct Rank {
    int number;
    int pid;                      /* 0 once it has gone */
    double bytes[2];              /* by side, with its workers */
    float floors[2][RANK_FLOORS]; /* the least that it held in each interval of the job's life */
} Rank;

/* All zero at the start. */
typedef struct Ranks {
    Rank *all; /* by number */
    size_t count;
    double interval_s; /* it doubles as the job ages */
    size_t newest;
} Ranks;

/* Adds the rank if need be. NULL if there are too many. */
Rank *ranks_place(Ranks *ranks, int number);

/* Takes in each rank's `bytes`. */
void ranks_sample(Ranks *ranks, double t);

double ranks_growth(const Ranks *ranks, const Rank *rank, Side side, double since_t);

/* The one with most of the growth of all, or NULL if it is spread over several. */
const Rank *ranks_culprit(const Ranks *ranks, Side side, double since_t);
void ranks_finish(Ranks *ranks);

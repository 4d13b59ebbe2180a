/* Two textbook tests for a trend, to compare the detector with. Each looks at the means of the later half of a job's
 * life, and raises an alarm at p < 0.001 and 30 MiB of growth. */
#pragma once

#include <stdbool.h>

#define PEER_POINTS 128

typedef enum Peer { PEER_LEAST_SQUARES, PEER_MANN_KENDALL, PEERS } Peer;

/* All zero at the start. */
typedef struct Peers {
    double t[PEER_POINTS], value[PEER_POINTS], sum_t, sum;
    int count, summed, doublings;
    bool has_alarm[PEERS];
} Peers;

void peers_sample(Peers *peers, double t, double value);

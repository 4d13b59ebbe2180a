#include "peers.h"

#include <math.h>

#include "base/macros.h"

#define MIN_Z 3.09
#define MIN_GROWTH (30 * MIB)
#define MIN_POINTS 32
#define FIRST_SAMPLES 2

static void test(Peers *peers) {
    int n = peers->count / 2;
    const double *t = peers->t + peers->count - n, *y = peers->value + peers->count - n;
    double mean_t = 0, mean_y = 0, tt = 0, ty = 0, yy = 0, signs = 0;
    for (int i = 0; i < n; i++) {
        mean_t += t[i] / n;
        mean_y += y[i] / n;
        for (int j = 0; j < i; j++)
            signs += (y[i] > y[j]) - (y[i] < y[j]);
    }
    for (int i = 0; i < n; i++) {
        tt += (t[i] - mean_t) * (t[i] - mean_t);
        ty += (t[i] - mean_t) * (y[i] - mean_y);
        yy += (y[i] - mean_y) * (y[i] - mean_y);
    }
    double slope = ty / tt, error = sqrt(fmax(yy - slope * ty, 0) / (n - 2) / tt);
    bool is_large = slope * (t[n - 1] - t[0]) >= MIN_GROWTH;
    peers->has_alarm[PEER_LEAST_SQUARES] = is_large && slope > MIN_Z * error;
    peers->has_alarm[PEER_MANN_KENDALL] = is_large && signs - 1 > MIN_Z * sqrt(n * (n - 1.0) * (2 * n + 5) / 18);
}

void peers_sample(Peers *peers, double t, double value) {
    peers->sum_t += t;
    peers->sum += value;
    if (++peers->summed < FIRST_SAMPLES << peers->doublings)
        return;
    peers->t[peers->count] = peers->sum_t / peers->summed;
    peers->value[peers->count++] = peers->sum / peers->summed;
    peers->sum_t = peers->sum = peers->summed = 0;
    if (peers->count / 2 >= MIN_POINTS)
        test(peers);
    if (peers->count < PEER_POINTS)
        return;
    peers->count /= 2;
    peers->doublings++;
    for (size_t i = 0; i < PEER_POINTS / 2; i++) {
        peers->t[i] = (peers->t[2 * i] + peers->t[2 * i + 1]) / 2;
        peers->value[i] = (peers->value[2 * i] + peers->value[2 * i + 1]) / 2;
    }
}

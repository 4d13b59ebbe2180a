#include "detect/ranks.h"

#include <math.h>
#include <string.h>

#include "base/macros.h"

#define FIRST_INTERVAL_S 2.0
#define CULPRITS_SHARE 0.7

Rank *ranks_place(Ranks *ranks, int number) {
    size_t place = 0;
    while (place < ranks->count && ranks->all[place].number < number)
        place++;
    if (place < ranks->count && ranks->all[place].number == number)
        return &ranks->all[place];
    if (ranks->count == MAX_RANKS)
        return NULL;
    ranks->all = must(reallocarray(ranks->all, ranks->count + 1, sizeof(Rank)));
    Rank *rank = &ranks->all[place];
    memmove(rank + 1, rank, (ranks->count++ - place) * sizeof(Rank));
    *rank = (Rank){.number = number};
    for (size_t i = 0; i < RANK_FLOORS; i++)
        rank->floors[SIDE_HOST][i] = rank->floors[SIDE_GPU][i] = NAN;
    return rank;
}

static void halve(float *floors) {
    for (size_t i = 0; i < RANK_FLOORS; i++)
        floors[i] = 2 * i < RANK_FLOORS ? fminf(floors[2 * i], floors[2 * i + 1]) : NAN;
}

void ranks_sample(Ranks *ranks, double t) {
    for (ranks->interval_s = fmax(ranks->interval_s, FIRST_INTERVAL_S); t >= RANK_FLOORS * ranks->interval_s;) {
        ranks->interval_s *= 2;
        for (size_t i = 0; i < 2 * ranks->count; i++)
            halve(ranks->all[i / 2].floors[i % 2]);
    }
    ranks->newest = (size_t)fmax(t / ranks->interval_s, 0);
    for (size_t i = 0; i < 2 * ranks->count; i++) {
        Rank *rank = &ranks->all[i / 2];
        float *floor = &rank->floors[i % 2][ranks->newest];
        *floor = rank->pid ? fminf(*floor, (float)rank->bytes[i % 2]) : *floor;
    }
}

double ranks_growth(const Ranks *ranks, const Rank *rank, Side side, double since_t) {
    const float *floors = rank->floors[side];
    size_t newest = ranks->newest, first = (size_t)clamp(ceil(since_t / fmax(ranks->interval_s, FIRST_INTERVAL_S)), 0,
                                                         fmax((double)newest - 1, 0));
    while (first < newest && isnan(floors[first]))
        first++;
    /* The newest interval may have only just begun, and then has no floor to speak of. */
    double now = newest > first + 1 ? fminf(floors[newest], floors[newest - 1]) : rank->bytes[side];
    return rank->pid ? now - floors[first] : NAN;
}

const Rank *ranks_culprit(const Ranks *ranks, Side side, double since_t) {
    const Rank *culprit = NULL;
    double all = 0, most = MIB;
    for (size_t i = 0; i < ranks->count; i++) {
        double growth = fmax(ranks_growth(ranks, &ranks->all[i], side, since_t), 0);
        all += growth;
        culprit = growth > most ? &ranks->all[i] : culprit;
        most = fmax(most, growth);
    }
    return most >= CULPRITS_SHARE * all ? culprit : NULL;
}

void ranks_finish(Ranks *ranks) {
    free(ranks->all);
    *ranks = (Ranks){0};
}

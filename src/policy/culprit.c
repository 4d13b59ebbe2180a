#include "policy/culprit.h"

#include <math.h>

#define MIN_SHARE_OF_FASTEST 0.5
/* Acting on several jobs takes more evidence than on one, which needs half of the fall. */
#define MIN_SHARE_TOGETHER (2.0 / 3)

/* The default reserve is a share of the total, within bounds. A small cgroup keeps no more than the larger share. */
#define RESERVE_SHARE 0.05
#define MAX_RESERVE_SHARE 0.1
#define MIN_RESERVE (64 * MIB)
#define MAX_RESERVE GIB
/* A swapping pool is short below this many reserves. */
#define SWAPPING_RESERVES 3
/* A job grows if it is above its earlier high by this share of its rise. */
#define NEW_HIGH_SHARE 0.25
/* One job is to blame if its rise is this share of the fall, and of the reserve. */
#define GUILTY_SHARE 0.5

double culprit_default_reserve(double total_bytes) {
    return clamp(RESERVE_SHARE * total_bytes, clamp(MAX_RESERVE_SHARE * total_bytes, 0, MIN_RESERVE), MAX_RESERVE);
}

bool culprit_at_reserve(const Supply *supply, double reserve, double swapped_lately) {
    /* A kernel that swaps keeps some page cache, which counts as available. */
    if (swapped_lately > reserve)
        return supply->available < SWAPPING_RESERVES * reserve;
    return supply->available < reserve && supply->swap_free < reserve;
}

static int by_growth(const void *left, const void *right) {
    double a = ((const Suspect *)left)->rise.amount, b = ((const Suspect *)right)->rise.amount;
    return (a < b) - (a > b);
}

/* A validation spike that the job has come back from before is not growth. */
static bool is_growing_job(const Suspect *suspect) {
    return suspect->job && suspect->used > suspect->rise.earlier_high + NEW_HIGH_SHARE * suspect->rise.amount;
}

static bool is_enough(double rise, double fall, double reserve) {
    return rise > GUILTY_SHARE * fall && rise >= GUILTY_SHARE * reserve;
}

/* Only jobs that enclose each other can each have caused most of the fall. The smallest is the innermost. */
static Suspect *choose_one(Suspect *suspects, size_t count, double fall, double reserve) {
    Suspect *culprit = NULL;
    for (Suspect *suspect = suspects; suspect < suspects + count; suspect++)
        if (is_growing_job(suspect) && is_enough(suspect->rise.amount, fall, reserve) &&
            (!culprit || suspect->used < culprit->used || (suspect->used == culprit->used && suspect->nested)))
            culprit = suspect;
    return culprit;
}

/* As with the ranks of one run, which all have the same leak. A job that grows far less than the fastest is spared. */
static size_t choose_several(Suspect *suspects, size_t count, double fall, double reserve, bool nested) {
    double fastest = 0, together = 0;
    size_t guilty = 0;
    for (Suspect *suspect = suspects; suspect < suspects + count; suspect++) {
        if (!is_growing_job(suspect) || suspect->nested != nested || (nested && suspect->encloses))
            continue;
        fastest = fmax(fastest, suspect->rise.amount);
        suspect->is_guilty = suspect->rise.amount >= MIN_SHARE_OF_FASTEST * fastest;
        together += suspect->is_guilty ? suspect->rise.amount : 0;
        guilty += suspect->is_guilty;
    }
    if (guilty > 1 && together > MIN_SHARE_TOGETHER * fall && is_enough(together, fall, reserve))
        return guilty;
    for (size_t i = 0; i < count; i++)
        suspects[i].is_guilty = false;
    return 0;
}

size_t culprit_choose(Suspect *suspects, size_t count, double reserve) {
    qsort(suspects, count, sizeof *suspects, by_growth);
    double fall = 0;
    for (size_t i = 0; i < count; i++)
        fall += suspects[i].nested ? 0 : suspects[i].rise.amount;
    Suspect *culprit = choose_one(suspects, count, fall, reserve);
    /* A script that starts several jobs has all of their growth, but is not the one that leaks. */
    size_t guilty = culprit && !culprit->encloses ? 0 : choose_several(suspects, count, fall, reserve, true);
    if (guilty > 0)
        return guilty;
    if (!culprit)
        return choose_several(suspects, count, fall, reserve, false);
    culprit->is_guilty = true;
    return 1;
}

#include "policy/culprit.h"

double culprit_default_reserve(double total_bytes) {
    return clamp(total_bytes / 20, clamp(total_bytes / 10, 0, 64 * MIB), GIB);
}

bool culprit_at_reserve(const Supply *supply, double reserve, double swapped_lately) {
    /* A kernel that swaps keeps some page cache, which counts as available. */
    if (swapped_lately > reserve)
        return supply->available < 3 * reserve;
    return supply->available < reserve && supply->swap_free < reserve;
}

static int by_growth(const void *left, const void *right) {
    double a = ((const Suspect *)left)->rise.amount, b = ((const Suspect *)right)->rise.amount;
    return (a < b) - (a > b);
}

const Suspect *culprit_choose(Suspect *suspects, size_t count, double reserve) {
    qsort(suspects, count, sizeof *suspects, by_growth);
    double fall = 0;
    for (size_t i = 0; i < count; i++)
        fall += suspects[i].nested ? 0 : suspects[i].rise.amount;

    /* Only jobs that enclose each other can each have caused most of the fall. The smallest is the innermost. */
    const Suspect *culprit = NULL;
    for (const Suspect *suspect = suspects; suspect < suspects + count; suspect++) {
        bool caused_most = suspect->rise.amount > fall / 2 && suspect->rise.amount >= reserve / 2;
        /* A validation spike that the job has come back from before is not growth. */
        bool beyond_its_past = suspect->used > suspect->rise.earlier_high + suspect->rise.amount / 4;
        if (suspect->job && caused_most && beyond_its_past &&
            (!culprit || suspect->used < culprit->used || (suspect->used == culprit->used && suspect->nested)))
            culprit = suspect;
    }
    return culprit;
}

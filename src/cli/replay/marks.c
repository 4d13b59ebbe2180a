#include "cli/replay/marks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define GROUP 3
/* Two cells within this factor are taken to be neighbours in one series. */
#define NEAR_FACTOR 3.0

int marks_note(Marks *marks, const char *cell) {
    cell += *cell == '-' || *cell == '+';
    size_t before = strspn(cell, DIGITS), length = before + strspn(cell + before, DIGITS ".,");
    if (length == before) {
        marks->has_plain |= before > 0;
        marks->largest_plain = marks->decimal ? 0 : fmax(marks->largest_plain, (double)strtol(cell, NULL, 10));
        return 0;
    }
    const char *last = cell + length - 1;
    while (*last != '.' && *last != ',')
        last--;
    int mark = *last == '.' ? '.' : ',';
    bool is_group = cell + length - last == GROUP + 1 && cell[length] != 'e' && cell[length] != 'E';
    if (last > cell + before) {
        marks->decimal = cell[before] == mark ? marks_other(mark) : mark;
        return 0;
    }
    if (!is_group || before == 0 || before > GROUP || *cell == '0') {
        marks->decimal = mark;
        return 0;
    }
    double value = marks->decimal ? 0 : (double)strtol(cell, NULL, 10) + (double)strtol(last + 1, NULL, 10) / 1000;
    marks->least_doubted = marks->doubtful ? fmin(marks->least_doubted, value) : value;
    marks->has_padding |= last[GROUP] == '0';
    return marks->doubtful = mark;
}

static bool is_near(double a, double b) {
    return a < NEAR_FACTOR * b && b < NEAR_FACTOR * a;
}

int marks_conclude(const Marks *marks) {
    if (marks->decimal || !marks->doubtful || !marks->has_plain)
        return marks->decimal;
    if (marks->largest_plain >= 1000) /* so thousands are not grouped */
        return marks->doubtful;
    /* Whoever writes "995" for a whole number does not write "1,200" for 1.2. */
    if ((marks->has_padding && marks->largest_plain > 0) || is_near(marks->largest_plain, 1000 * marks->least_doubted))
        return marks_other(marks->doubtful);
    return is_near(marks->largest_plain, marks->least_doubted) ? marks->doubtful : 0;
}

/* Whether the point or comma in "1,234" is a decimal mark. A cell alone does not say, but its column usually does. */
#pragma once

#include <stdbool.h>

/* What a column's cells have shown. All zero at the start. */
typedef struct Marks {
    int decimal;          /* 0 until a cell has settled it */
    int doubtful;         /* the mark of cells like "1,234", if there are any */
    bool has_padding;     /* one of those ends in 0 */
    double least_doubted; /* of those, read as decimals */
    bool has_plain;       /* a cell with no mark */
    double largest_plain;
} Marks;

/* Returns the cell's mark if that could be of either kind, and otherwise 0. */
int marks_note(Marks *marks, const char *cell);

/* The decimal mark, as far as the whole column shows it; or 0. */
int marks_conclude(const Marks *marks);

static inline int marks_other(int mark) {
    return mark == '.' ? ',' : '.';
}

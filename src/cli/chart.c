#include "cli/chart.h"

#include <math.h>

#include "base/units.h"

#define WIDTH 64
#define HEIGHT 10

void chart_print(const Series *series, double limit) {
    if (series->count < 2 || series->rows[series->count - 1].t <= series->rows[0].t)
        return;
    double start_t = series->rows[0].t, span = series->rows[series->count - 1].t - start_t;
    double low[WIDTH], high[WIDTH], bottom = INFINITY, top = 0;
    for (int x = 0; x < WIDTH; x++)
        low[x] = high[x] = NAN;
    for (const Row *row = series->rows; row < series->rows + series->count; row++) {
        int x = (int)clamp((row->t - start_t) / span * WIDTH, 0, WIDTH - 1);
        low[x] = fmin(low[x], row->memory);
        high[x] = fmax(high[x], row->memory);
        top = fmax(top, row->memory);
        /* Start-up is left out of the scale, or it would flatten a slow leak. */
        bottom = x >= WIDTH / 10 ? fmin(bottom, row->memory) : bottom;
    }
    top = limit < top + (top - bottom) ? fmax(top, limit) : top;
    double grain = fmax(top - bottom, MIB) / (HEIGHT - 1);
    for (int y = HEIGHT - 1; y >= 0; y--) {
        double level = bottom + y * grain;
        bool at_limit = fabs(limit - level) <= grain / 2;
        char line[WIDTH + 1] = "";
        int length = 0;
        for (int x = 0; x < WIDTH; x++) {
            bool inked = high[x] >= level - grain / 2 && low[x] < level + grain / 2;
            line[x] = (char)(inked ? '#' : at_limit ? '-' : ' ');
            length = line[x] == ' ' ? length : x + 1;
        }
        printf("%10s |%.*s%s\n", y % 3 == 0 ? size_phrase(level).text : "", length, line, at_limit ? " limit" : "");
    }
    printf("%10s +%-*s%*s\n", "", WIDTH / 2, duration_phrase(start_t).text, WIDTH / 2,
           duration_phrase(start_t + span).text);
}

#include "cli/replay/chart.h"

#include <math.h>

#include "base/units.h"

#define WIDTH 64
#define HEIGHT 10

void chart_print(const Series *series, int gpu, double limit) {
    double start_t = packed_rows_first_t(&series->packed), span = packed_rows_last_t(&series->packed) - start_t;
    if (!(span > 0))
        return;
    double low[WIDTH], high[WIDTH], bottom = INFINITY, top = 0;
    for (int x = 0; x < WIDTH; x++)
        low[x] = high[x] = NAN;
    FOR_EACH_PACKED_ROW (cursor, &series->packed) {
        Row row = packed_rows_row(&cursor);
        double bytes = gpu < 0 ? row.memory : *row_gpu_cell(&row, (size_t)gpu, 0);
        int x = (int)clamp((row.t - start_t) / span * WIDTH, 0, WIDTH - 1);
        low[x] = fmin(low[x], bytes);
        high[x] = fmax(high[x], bytes);
        top = fmax(top, bytes);
        /* Start-up is left out of the scale, or it would flatten a slow leak. */
        bottom = x >= WIDTH / 10 ? fmin(bottom, bytes) : bottom;
    }
    if (isinf(bottom))
        return;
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

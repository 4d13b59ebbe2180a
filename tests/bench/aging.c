/* `aging SECONDS LEAK_BYTES_PER_S`: the KiB that a busy job's detectors and series take at most up to that age, as one
 * of 1,000 jobs. Nobody can wait a month for the daemon to show it. */
#include <malloc.h>
#include <stdlib.h>

#include "series/series.h"

static double heap_bytes(void) {
    return (double)mallinfo2().uordblks;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    double seconds = strtod(argv[1], NULL), leak = strtod(argv[2], NULL), before = heap_bytes(), most = 0;
    Monitor *monitor = monitor_create();
    Series series = {0};
    Row row = {.processes = 10, .descriptors = 90};
    while (row.t < seconds) {
        row.t += row.t < 600 ? 0.5 : 1;
        row.workers = 4 * GIB + 4 * KIB * floor(20000 * drand48());
        row.memory = row.workers + 2 * GIB + 4 * KIB * floor(20000 * drand48() + leak * row.t / (4 * KIB));
        row.shared = 4 * KIB * floor(5000 * drand48());
        row.cpu_s += 3 + drand48();
        row.faults += floor(50000 * drand48());
        row.step += 7;
        Reading reading = row_to_reading(&row);
        row_feed(&row, &reading, monitor);
        series_share_room(&series, 1000);
        series_add(&series, &row);
        most = fmax(most, heap_bytes() - before);
    }
    printf("%.1f\n", most / KIB);
    series_finish(&series);
    monitor_destroy(&monitor);
    return 0;
}

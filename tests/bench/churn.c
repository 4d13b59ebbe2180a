/* churn SIZE - prints the processor time of a malloc, a fill and a free, in nanoseconds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double cpu_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv) {
    size_t size = argc > 1 ? strtoul(argv[1], NULL, 10) : 16, count = 1000000000 / (size + 500);
    double start = cpu_ns();
    for (size_t i = 0; i < count; i++) {
        char *volatile block = malloc(size + i % 128);
        memset(block, 1, size);
        free(block);
    }
    printf("ns %f\n", (cpu_ns() - start) / (double)count);
    return 0;
}

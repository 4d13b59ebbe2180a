/* Leaks 100 kB on each step, beside larger buffers that it frees. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *volatile latest;

static __attribute__((noinline)) void *xmalloc(size_t size) {
    void *block = malloc(size);
    if (!block)
        exit(3);
    return block;
}

__attribute__((noinline)) void scale_frame(size_t size) {
    latest = memset(xmalloc(size), 1, size); // SCALE
    free(latest);
}

__attribute__((noinline)) void decode_frame(int number) {
    latest = memset(xmalloc(100000), number, 100000); // LEAK
}

/* The same leak, through ever different callers. */
// NOLINTNEXTLINE(misc-no-recursion)
static __attribute__((noinline)) int descend(unsigned path, int depth) {
    if (depth == 0) {
        decode_frame(1);
        return 1;
    }
    return path & 1 ? 3 * descend(path >> 1, depth - 1) ^ 5 : descend(path >> 1, depth - 1) / 7;
}

int main(int argc, char **argv) {
    int steps = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1000000;
    const char *mode = argc > 2 ? argv[2] : "";
    printf("ready %d\n", getpid());
    fflush(stdout);
    for (int step = 0; step < steps; step++) {
        scale_frame(2 << 20);
        if (strcmp(mode, "recursive") == 0)
            latest += descend((unsigned)step, 9);
        else
            decode_frame(step);
        usleep(10000);
    }
    if (strcmp(mode, "fail") == 0)
        scale_frame((size_t)1 << 50);
    return 0;
}

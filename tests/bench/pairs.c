/* For tests/bench/overhead.py: a library whose calls of malloc the recorder hooks. glibc's second names are not. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define PAIRS 2000000
#define MAX_THREADS 16

void *plain_malloc(size_t size) __asm__("__libc_malloc");
void plain_free(void *block) __asm__("__libc_free");
double pair_ns(int is_hooked, int threads);

static void *run(void *is_hooked) {
    for (int i = 0; i < PAIRS; i++) {
        size_t size = 16 + (size_t)i % 128;
        void *volatile block = is_hooked ? malloc(size) : plain_malloc(size);
        (is_hooked ? free : plain_free)(block);
    }
    return NULL;
}

static double cpu_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

double pair_ns(int is_hooked, int threads) {
    pthread_t all[MAX_THREADS];
    double start = cpu_ns();
    for (int i = 0; i < threads; i++)
        pthread_create(&all[i], NULL, run, is_hooked ? all : NULL);
    for (int i = 0; i < threads; i++)
        pthread_join(all[i], NULL);
    return (cpu_ns() - start) / PAIRS / threads;
}

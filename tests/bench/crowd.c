/* crowd COUNT [moving] - a job of that many processes. They wake now and then, or often and with memory that moves. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_PAGES 64

int main(int argc, char **argv) {
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1, born = 1;
    bool is_moving = argc > 2;
    while (born < count && fork() > 0)
        born++;
    if (born == count && printf("ready %d\n", getpid()) > 0)
        fflush(stdout);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, MAX_PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t turn = 0;; turn++) {
        if (is_moving && turn % MAX_PAGES == 0)
            madvise(memory, MAX_PAGES * page, MADV_DONTNEED);
        if (is_moving)
            memory[turn % MAX_PAGES * page] = 1;
        usleep(is_moving ? 400000 : 5000000);
    }
}

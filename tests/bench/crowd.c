/* crowd COUNT MILLISECONDS - a job of that many processes, each of which wakes that often. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    useconds_t nap = argc > 2 ? (useconds_t)strtol(argv[2], NULL, 10) * 1000 : 100000;
    long born = 1;
    while (born < count && fork() > 0)
        born++;
    if (born == count && printf("ready %d\n", getpid()) > 0)
        fflush(stdout);
    for (;;)
        usleep(nap);
}

/* A job whose memory does exactly what a test asks for. It prints "ready PID" once its base is in place.
 *
 *   -b MIB   hold this from the start          -r MIB   then grow by this much a second of its own running time
 *   -m MIB   stop growing at this (default 3072)   -x       and exit there
 *   -s MIB   add a spike of this size every other second    -w FILE  grow or spike only once FILE exists
 *   -p FILE  keep its peak there, in KiB       -H       on huge pages, flat out      -t   ignore SIGTERM
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"

#define CHUNK (256 << 10)
#define HUGE_CHUNK (2 << 20)

typedef struct Plan {
    double base, rate, most, spike;
    const char *gate, *peak_file;
    bool huge, exits;
} Plan;

static char *reserve(double bytes, bool huge) {
    char *memory = mmap(NULL, (size_t)bytes + HUGE_CHUNK, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    madvise(memory, (size_t)bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return memory;
}

static void touch(volatile char *memory, size_t bytes) {
    for (size_t i = 0; i < bytes; i += 4096)
        memory[i] = 1;
}

static void grow(const Plan *plan, int peak_fd) {
    char *memory = reserve(plan->most, plan->huge);
    size_t chunk = plan->huge ? HUGE_CHUNK : CHUNK;
    double due_s = clock_now_s();
    for (size_t held = 0; plan->base + (double)held < plan->most; held += chunk) {
        /* Written first, so that the figure is never less than the truth. */
        char text[24];
        int length = snprintf(text, sizeof text, "%020.0f", (plan->base + (double)(held + chunk)) / KIB);
        UNUSED ssize_t written = pwrite(peak_fd, text, (size_t)length, 0);
        touch(memory + held, chunk);
        if (plan->huge)
            continue;
        double now_s = clock_now_s();
        due_s = (due_s < now_s - 0.02 ? now_s : due_s) + (double)chunk / plan->rate; /* no catching up after a stop */
        if (due_s > now_s + 0.002)
            clock_sleep(due_s - now_s);
    }
}

static Plan parse(int argc, char **argv) {
    Plan plan = {.most = 3 * GIB};
    for (int option; (option = getopt(argc, argv, "b:r:m:s:w:p:Htx")) >= 0;) {
        double *amounts[] = {&plan.base, &plan.rate, &plan.most, &plan.spike};
        const char *amount_options = "brms", *amount = strchr(amount_options, option);
        if (amount)
            *amounts[amount - amount_options] = strtod(optarg, NULL) * MIB;
        plan.gate = option == 'w' ? optarg : plan.gate;
        plan.peak_file = option == 'p' ? optarg : plan.peak_file;
        plan.huge = plan.huge || option == 'H';
        plan.exits = plan.exits || option == 'x';
        if (option == 't')
            signal(SIGTERM, SIG_IGN);
        if (option == '?')
            exit(2);
    }
    return plan;
}

int main(int argc, char **argv) {
    Plan plan = parse(argc, argv);
    touch(reserve(plan.base, false), (size_t)plan.base);
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (plan.gate && access(plan.gate, F_OK) != 0)
        clock_sleep(0.01);
    if (plan.rate > 0 || plan.huge)
        grow(&plan, plan.peak_file ? open(plan.peak_file, O_WRONLY | O_CREAT, 0666) : -1);
    for (char *spike = reserve(plan.spike, false); !plan.exits; sleep(1)) {
        touch(spike, (size_t)plan.spike);
        sleep(1);
        madvise(spike, (size_t)plan.spike, MADV_DONTNEED);
    }
    return 0;
}

/* A healthy tree of processes, made from a seed, whose true footprint is known because it is planned.
 *
 *   tree SEED truth            print its peak, in bytes
 *   tree SEED healthy [reap]   print "ready PID", wait for the file "go", and stay at its peak until "done" exists
 *   tree SEED hog [reap]       the same, but at the peak one process takes half as much again, in one of several ways
 *
 * With `reap` it adopts its own orphans, as the keeper does under `leakbrake run`.
 */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"

#define PAGE 4096
#define MAX_WORKERS 6
#define MAX_ROUNDS 3
#define LAZY_CHUNK (1 << 20)
#define SHARED_FD 10
#define READY_FD 11
#define RELEASE_FD 12

typedef enum Birth { BY_FORK, BY_DOUBLE_FORK, BY_SPAWN, BIRTH_COUNT } Birth;
typedef enum Sharing { NO_SHARING, ANONYMOUS_MAPPING, MEMFD, MEMFD_MAPPED_TWICE, SHARING_COUNT } Sharing;
typedef enum Hog { HOG_PRIVATE, HOG_SHARED_MAPPING, HOG_UNMAPPED_MEMFD, HOG_COPIES, HOG_COUNT } Hog;

typedef struct Worker {
    Birth birth;
    size_t own, copied; /* it allocates the one, and writes to that much of what it has inherited */
    bool reads_shared;
} Worker;

typedef struct Round {
    int count;
    Worker workers[MAX_WORKERS];
} Round;

static struct {
    size_t base, shared, mapped_file, lazy, truth;
    Sharing sharing;
    int round_count, peak_round, hog_worker; /* -1 for the first process */
    Hog hog;
    Round rounds[MAX_ROUNDS];
} plan;

static char **arguments;
static char *base, *shared;
static uint64_t random_state;

static size_t pick(size_t low, size_t high) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return low + (random_state >> 33) % (high - low + 1);
}

static void make_plan(uint64_t seed) {
    random_state = seed * 0x9e3779b97f4a7c15U;
    plan.base = pick(40, 120) << 20;
    plan.sharing = (Sharing)pick(0, SHARING_COUNT - 1);
    plan.shared = plan.sharing == NO_SHARING ? 0 : pick(10, 100) << 20;
    plan.mapped_file = pick(0, 2) ? 0 : pick(10, 40) << 20;
    plan.lazy = pick(0, 3) ? 0 : pick(20, 60) << 20;
    plan.round_count = (int)pick(1, MAX_ROUNDS);
    for (int number = 0; number < plan.round_count; number++) {
        Round *round = &plan.rounds[number];
        size_t sum = plan.base + plan.shared;
        round->count = (int)pick(1, MAX_WORKERS);
        for (Worker *worker = round->workers; worker < round->workers + round->count; worker++) {
            worker->birth = (Birth)pick(0, BIRTH_COUNT - 1);
            worker->own = pick(0, 1) ? 0 : pick(1, 30) << 20;
            worker->copied = worker->birth == BY_SPAWN || pick(0, 1) ? 0 : pick(1, 40) << 20;
            worker->reads_shared = pick(0, 2) > 0;
            sum += worker->own + worker->copied;
        }
        plan.peak_round = sum > plan.truth ? number : plan.peak_round;
        plan.truth = sum > plan.truth ? sum : plan.truth;
    }
    plan.hog = (Hog)pick(0, HOG_COUNT - 1);
    plan.hog_worker = (int)pick(0, (size_t)plan.rounds[plan.peak_round].count) - 1;
}

static char *map(size_t bytes, int flags, int fd) {
    char *memory = mmap(NULL, bytes + PAGE, PROT_READ | PROT_WRITE, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (memory == MAP_FAILED)
        abort();
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

static char *write_pages(char *memory, size_t bytes) {
    for (size_t i = 0; i < bytes; i += PAGE)
        ((volatile char *)memory)[i] = 1;
    return memory;
}

static void read_pages(const volatile char *memory, size_t bytes) {
    for (size_t i = 0; i < bytes; i += PAGE)
        (void)memory[i];
}

static void await_file(const char *name) {
    while (access(name, F_OK) != 0)
        clock_sleep(0.01);
}

static void be_hog(void) {
    size_t bytes = plan.truth / 2;
    if (plan.hog == HOG_UNMAPPED_MEMFD) {
        if (fallocate(memfd_create("hog", 0), 0, 0, (off_t)bytes) < 0)
            abort();
    } else if (plan.hog == HOG_COPIES) {
        size_t part = plan.truth / 16;
        char *memory = write_pages(map(part, MAP_PRIVATE, -1), part);
        for (int i = 0; i < 7; i++)
            if (fork() == 0 && write_pages(memory, part))
                pause();
    } else {
        write_pages(map(bytes, plan.hog == HOG_PRIVATE ? MAP_PRIVATE : MAP_SHARED, -1), bytes);
    }
}

static void maybe_be_hog(int round, int worker) {
    if (strcmp(arguments[2], "hog") == 0 && round == plan.peak_round && worker == plan.hog_worker)
        be_hog();
}

static _Noreturn void work(int round, int number) {
    const Worker *worker = &plan.rounds[round].workers[number];
    if (worker->birth == BY_SPAWN && plan.sharing >= MEMFD)
        shared = map(plan.shared, MAP_SHARED, SHARED_FD);
    if (worker->reads_shared && shared)
        read_pages(shared, plan.shared);
    write_pages(base, worker->copied);
    write_pages(map(worker->own, MAP_PRIVATE, -1), worker->own);
    maybe_be_hog(round, number);
    char byte = 0;
    _exit(write(READY_FD, &byte, 1) != 1 || read(RELEASE_FD, &byte, 1) != 0);
}

static void start_worker(int round, int number, int release) {
    Birth birth = plan.rounds[round].workers[number].birth;
    pid_t pid;
    if (birth == BY_SPAWN) {
        char place[16];
        snprintf(place, sizeof place, "%d", round * MAX_WORKERS + number);
        char *words[] = {arguments[0], arguments[1], arguments[2], "worker", place, NULL};
        if (posix_spawn(&pid, "/proc/self/exe", NULL, NULL, words, environ) != 0)
            abort();
    } else if (fork() == 0) {
        close(release);
        if (birth == BY_DOUBLE_FORK && fork() != 0)
            _exit(0);
        work(round, number);
    }
}

/* Children that share everything, and go at once. */
static void churn(void) {
    pid_t pid = fork();
    if (pid == 0) {
        read_pages(shared, plan.shared / 4);
        _exit(0);
    }
    waitpid(pid, NULL, 0);
    clock_sleep(0.001 * (double)pick(10, 80));
}

static void run_round(int round) {
    int ready[2], release[2];
    if (pipe2(ready, O_CLOEXEC) < 0 || pipe2(release, O_CLOEXEC) < 0)
        abort();
    dup2(ready[1], READY_FD);
    dup2(release[0], RELEASE_FD);
    close(ready[1]);
    close(release[0]);
    for (int number = 0; number < plan.rounds[round].count; number++)
        start_worker(round, number, release[1]);
    close(READY_FD);
    char byte;
    for (int number = 0; number < plan.rounds[round].count; number++)
        if (read(ready[0], &byte, 1) != 1)
            exit(1);
    maybe_be_hog(round, -1);
    do
        churn();
    while (round == plan.peak_round && access("done", F_OK) != 0);
    close(release[1]);
    while (read(ready[0], &byte, 1) > 0) /* a process gives up its memory before its descriptors */
        ;
    close(ready[0]);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        ;
}

static void build_base(void) {
    for (size_t done = 0; done < plan.lazy; done += LAZY_CHUNK)
        madvise(write_pages(map(LAZY_CHUNK, MAP_PRIVATE, -1), LAZY_CHUNK), LAZY_CHUNK, MADV_FREE);
    base = write_pages(map(plan.base, MAP_PRIVATE, -1), plan.base);
    int fd = plan.sharing >= MEMFD ? dup2(memfd_create("tree", 0), SHARED_FD) : -1;
    if (fd >= 0 && ftruncate(fd, (off_t)plan.shared) < 0)
        abort();
    if (plan.sharing != NO_SHARING)
        shared = write_pages(map(plan.shared, MAP_SHARED, fd), plan.shared);
    if (plan.sharing == MEMFD_MAPPED_TWICE)
        read_pages(map(plan.shared, MAP_SHARED, fd), plan.shared);
    /* The directory may be on a tmpfs, where a file would be shared memory. This one is sure to be on a disk. */
    int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
    if (ftruncate(file, (off_t)plan.mapped_file) < 0)
        abort();
    read_pages(map(plan.mapped_file, MAP_PRIVATE, file), plan.mapped_file);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    arguments = argv;
    make_plan(strtoull(argv[1], NULL, 10));
    if (strcmp(argv[2], "truth") == 0)
        return printf("%zu\n", plan.truth) < 0;
    if (argc == 5) {
        int place = (int)strtol(argv[4], NULL, 10);
        work(place / MAX_WORKERS, place % MAX_WORKERS);
    }
    prctl(PR_SET_CHILD_SUBREAPER, argc == 4);
    printf("ready %d\n", getpid());
    fflush(stdout);
    await_file("go");
    build_base();
    for (int round = 0; round < plan.round_count; round++)
        run_round(round);
    return 0;
}

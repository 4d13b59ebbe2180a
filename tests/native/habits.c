/* Does what a preloaded recorder could upset, and prints what it sees. */
#define _GNU_SOURCE 1
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char *volatile latest;

static void allocate(int count) {
    for (int i = 0; i < count; i++) {
        char *block = memset(malloc(50000), 1, 50000);
        latest = block;
        free(block);
    }
}

static void *allocate_forever(void *unused) {
    for (;;) {
        allocate(10);
        pthread_testcancel();
    }
    return unused;
}

static int count_threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static int status_of(void (*run)(void)) {
    int status;
    if (fork() == 0) {
        run();
        _exit(0);
    }
    wait(&status);
    return status;
}

static void work(void) {
    allocate(200);
}

/* Its heap is large enough already, so malloc needs no system call. */
static void work_in_sandbox(void) {
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    allocate(200);
    syscall(SYS_exit, 0);
}

int main(void) {
    errno = EDOM;
    allocate(200);
    printf("errno %d, threads %d\n", errno == EDOM, count_threads());
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    usleep(600000);
    allocate(200);
    printf("descriptor %d\n", open("/dev/null", O_RDONLY));
    printf("sandbox %d\n", status_of(work_in_sandbox));
    pthread_t thread;
    pthread_create(&thread, NULL, allocate_forever, NULL);
    int failures = 0;
    for (int i = 0; i < 200; i++)
        failures += status_of(work) != 0;
    pthread_cancel(thread);
    printf("failures %d, joined %d\n", failures, pthread_join(thread, NULL));
    return 0;
}

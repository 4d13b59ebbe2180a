#include "recorder/thread.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "recorder/clock.h"
#include "recorder/hooks.h"
#include "recorder/link.h"
#include "recorder/patch.h"
#include "recorder/recording.h"
#include "recorder/reports.h"
#include "recorder/table.h"
#include "recorder/upkeep.h"

#define POLL_S 0.125
#define RETRY_TICK_S 0.5
#define STOP_PATIENCE_S 2.0
#define MAX_EXIT_SPINS 1000
#define MAX_QUESTION (16 << 10)
/* Python runs a pending call up to 32 times in a row, so this lasts through a few dozen calls in a fork's hooks. */
#define MAX_DEFERRALS 4000

static struct {
    PyObject *tick;          /* NULL while the probe is off, or has yet to boot */
    PyObject *(*boot)(void); /* until it has run */
    pthread_t thread;
    pid_t thread_id;
    bool is_running, is_stopping, is_start_pending;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    double poll_s, tick_s; /* when each is due */
    int fork_depth, deferrals;
    char question[MAX_QUESTION]; /* until it has been answered */
} probe;

static struct timespec in_seconds(clockid_t clock, double seconds) {
    struct timespec time;
    clock_gettime(clock, &time);
    long long nanoseconds = time.tv_nsec + (long long)(seconds * 1e9);
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

bool thread_is_stopping(void) {
    return __atomic_load_n(&probe.is_stopping, __ATOMIC_RELAXED);
}

/* False if it is to stop. */
static bool rest(double seconds) {
    struct timespec until = in_seconds(CLOCK_MONOTONIC, seconds);
    pthread_mutex_lock(&probe.lock);
    if (!probe.is_stopping && seconds > 0)
        pthread_cond_timedwait(&probe.wake, &probe.lock, &until);
    pthread_mutex_unlock(&probe.lock);
    return !thread_is_stopping();
}

static void call_python(void) {
    if (!Py_IsInitialized())
        return;
    int state = PyGILState_Ensure();
    PyObject *result =
        thread_is_stopping() ? NULL : PyObject_CallFunction(probe.tick, "Iy", link_generation(), probe.question);
    double wait_s = result ? PyFloat_AsDouble(result) : RETRY_TICK_S;
    Py_DecRef(result);
    PyErr_Clear();
    PyGILState_Release(state);
    probe.tick_s = now_s() + wait_s;
    if (!thread_is_stopping())
        probe.question[0] = '\0';
}

static void take_question(void) {
    if (!probe.question[0])
        link_receive(probe.question, sizeof probe.question);
    if (strcmp(probe.question, "1 trim") == 0) {
        malloc_trim(0);
        link_send("{\"version\": 1, \"trimmed\": true}");
        probe.question[0] = '\0';
    }
}

static void hook_namespaces(void);

static bool is_booting(void) {
    return __atomic_load_n(&probe.boot, __ATOMIC_ACQUIRE) != NULL;
}

bool thread_is_on(void) {
    return is_booting() || __atomic_load_n(&probe.tick, __ATOMIC_ACQUIRE);
}

bool thread_awaits_start(void) {
    return is_booting() && !probe.is_running;
}

static void boot(void) {
    if (Py_IsInitialized()) {
        int state = PyGILState_Ensure();
        probe.tick = probe.boot();
        PyErr_Clear();
        PyGILState_Release(state);
    }
    if (probe.tick) {
        hook_namespaces();
        reports_connect();
    } else {
        recording_stop();
    }
    __atomic_store_n(&probe.boot, NULL, __ATOMIC_RELEASE);
}

/* The hooks go first, since they need no GIL. If a fork comes between, this is done again. */
static void switch_off(void) {
    recording_stop();
    link_close();
    strcpy(probe.question, "1 off");
    call_python();
    if (!probe.question[0])
        __atomic_store_n(&probe.tick, NULL, __ATOMIC_RELEASE);
}

static void *run(__attribute__((unused)) void *context) {
    __atomic_store_n(&probe.thread_id, (pid_t)syscall(SYS_gettid), __ATOMIC_RELAXED);
    table_mute_thread();
    upkeep_start();
    if (is_booting())
        boot();
    while (probe.tick && rest(probe.poll_s - now_s())) {
        if (link_is_withdrawn()) {
            switch_off();
        } else {
            reports_send(true, false);
            take_question();
        }
        if (link_is_open() && (probe.question[0] || now_s() >= probe.tick_s))
            call_python();
        probe.poll_s = link_is_open() && probe.tick_s < now_s() + POLL_S ? probe.tick_s : now_s() + POLL_S;
    }
    return NULL;
}

static void create(void) {
    if (probe.is_running || !thread_is_on())
        return;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&probe.wake, &attributes);
    pthread_mutex_init(&probe.lock, NULL);
    probe.is_stopping = false;
    /* The job's signals are for the job's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    probe.is_running = pthread_create(&probe.thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Without the GIL. */
static void join(void) {
    if (!probe.is_running || pthread_equal(probe.thread, pthread_self()))
        return;
    pthread_mutex_lock(&probe.lock);
    probe.is_stopping = true;
    pthread_cond_signal(&probe.wake);
    pthread_mutex_unlock(&probe.lock);
    struct timespec until = in_seconds(CLOCK_REALTIME, STOP_PATIENCE_S);
    if (pthread_timedjoin_np(probe.thread, NULL, &until) != 0)
        return; /* it leaves when it can, and the probe is off from then on */
    probe.is_running = false;
    /* The kernel counts a thread for a moment after it can be joined. */
    for (int i = 0; i < MAX_EXIT_SPINS && syscall(SYS_tgkill, getpid(), probe.thread_id, 0) == 0; i++)
        nanosleep(&(struct timespec){0, 10000}, NULL);
}

static void join_without_gil(void) {
    void *state = PyEval_SaveThread();
    join();
    PyEval_RestoreThread(state);
}

static bool has_only_our_thread(void) {
    struct stat tasks; /* a directory has two links, and one for each below it */
    return probe.is_running && stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink <= 2 + 2;
}

static int stack_depth(void) {
    int depth = 0;
    PyObject *frame = PyEval_GetFrame();
    for (Py_IncRef(frame); frame; depth++) {
        PyObject *caller = PyFrame_GetBack(frame);
        Py_DecRef(frame);
        frame = caller;
    }
    return depth;
}

/* Deeper than the fork are its hooks, before Python has counted the threads, and a function that runs before an exec.
 */
static int start_when_safe(__attribute__((unused)) void *context) {
    if (probe.deferrals++ < MAX_DEFERRALS && stack_depth() > probe.fork_depth &&
        Py_AddPendingCall(start_when_safe, NULL) == 0)
        return 0;
    probe.is_start_pending = false;
    create();
    return 0;
}

static void start_soon(void) {
    if (!probe.is_running && thread_is_on() && !probe.is_start_pending)
        probe.is_start_pending = Py_AddPendingCall(start_when_safe, NULL) == 0;
}

/* A child would be left with half of our modules, and their locks. */
static void wait_for_boot(void) {
    void *state = PyEval_SaveThread();
    for (double until_s = now_s() + STOP_PATIENCE_S; is_booting() && now_s() < until_s;)
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    PyEval_RestoreThread(state);
}

void thread_before_fork(void) {
    if (has_only_our_thread())
        join_without_gil();
    else if (probe.is_running && is_booting())
        wait_for_boot();
    probe.fork_depth = stack_depth();
    probe.deferrals = 0;
}

void thread_after_fork(void) {
    start_soon();
}

static void on_fork_in_child(void) {
    probe.is_running = probe.is_start_pending = false;
    probe.boot = NULL;
    probe.question[0] = '\0';
    probe.poll_s = now_s() + POLL_S;
    probe.tick_s = 0;
    reports_forget();
}

static int (*real_unshare)(int), (*real_setns)(int, int);

/* Some namespaces are only for a process with one thread. Python and ctypes call these without the GIL. */
static void leave(void) {
    int saved_errno = errno;
    if (has_only_our_thread())
        join();
    errno = saved_errno;
}

static int come_back(int result) {
    int saved_errno = errno;
    probe.deferrals = MAX_DEFERRALS;
    if (Py_IsInitialized())
        start_soon();
    errno = saved_errno;
    return result;
}

static int hook_unshare(int flags) {
    leave();
    return come_back(real_unshare(flags));
}

static int hook_setns(int fd, int type) {
    leave();
    return come_back(real_setns(fd, type));
}

static void hook_namespaces(void) {
    static const Patch patches[] = {{"unshare", (void *)hook_unshare, (void **)&real_unshare},
                                    {"setns", (void *)hook_setns, (void **)&real_setns}};
    patch_all(patches, sizeof patches / sizeof *patches, NULL);
}

static void prepare(void) {
    static bool has_fork_handler;
    has_fork_handler = has_fork_handler || pthread_atfork(NULL, NULL, on_fork_in_child) == 0;
    hooks_call_after_sample(NULL);
    probe.poll_s = now_s() + POLL_S;
    probe.is_start_pending = false;
}

void thread_start(PyObject *tick) {
    prepare();
    hook_namespaces();
    Py_IncRef(tick);
    probe.tick = tick;
    reports_connect();
    create();
}

void thread_boot(PyObject *(*boot_probe)(void)) {
    join(); /* one that has switched itself off */
    prepare();
    probe.boot = boot_probe;
}

void thread_wake(int distance_to_fork) {
    if (distance_to_fork == 0) {
        create();
        return;
    }
    probe.deferrals = 0;
    probe.fork_depth = stack_depth() - distance_to_fork;
    start_soon();
}

void thread_finish(void) {
    join_without_gil();
    probe.tick = NULL;
}

/* Under `run --native`: records a program from its start. It gets no thread, since that would change what it may do
 * after a fork, with its signals and with namespaces. So the upkeep is done now and then at the end of a malloc. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "recorder/hooks.h"
#include "recorder/link.h"
#include "recorder/patch.h"
#include "recorder/recording.h"
#include "recorder/reports.h"
#include "recorder/table.h"
#include "recorder/unwind.h"
#include "recorder/upkeep.h"

/* The many small commands of a script never connect. */
#define MIN_SAMPLED_BYTES (1 << 20)
/* A program may try again and again with less. Only the first failures are told at once. */
#define MAX_URGENT_FAILURES 8

static struct { int (*prctl)(int, unsigned long, unsigned long, unsigned long, unsigned long); } real;

static bool is_preloaded;
static uint64_t sampled_bytes;
static unsigned failures;

static bool is_worth_telling(void) {
    return __atomic_load_n(&sampled_bytes, __ATOMIC_RELAXED) >= MIN_SAMPLED_BYTES;
}

static void after_sample(double bytes, bool has_failed) {
    if (!is_worth_telling())
        __atomic_fetch_add(&sampled_bytes, has_failed ? MIN_SAMPLED_BYTES : (uint64_t)bytes, __ATOMIC_RELAXED);
    bool is_urgent = has_failed && __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED) < MAX_URGENT_FAILURES;
    if (!is_worth_telling() || !(is_urgent || reports_are_due()) || !table_lock())
        return;
    table_unlock();
    int saved_errno = errno, cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation); /* malloc is no point of cancellation */
    reports_send(false, is_urgent);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved_errno;
}

/* A program that is about to filter its own system calls would be killed for ours. */
static int hook_prctl(int option, unsigned long second, unsigned long third, unsigned long fourth,
                      unsigned long fifth) {
    if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS) {
        recording_halt();
        link_close();
    }
    return real.prctl(option, second, third, fourth, fifth);
}

static void on_fork_in_child(void) {
    sampled_bytes = failures = 0;
    reports_forget();
}

__attribute__((constructor)) static void start(void) {
    static const Patch patches[] = {PATCH(prctl)};
    const char *socket = getenv("LEAKBRAKE_PROBE_SOCKET");
    if (!socket || !getenv("LEAKBRAKE_NATIVE"))
        return;
    int saved_errno = errno;
    link_set_path(socket, false);
    upkeep_start();
    unwind_start();
    is_preloaded =
        pthread_atfork(NULL, NULL, on_fork_in_child) == 0 && patch_all(patches, 1, NULL) && recording_start(0);
    if (is_preloaded)
        hooks_call_after_sample(after_sample);
    errno = saved_errno;
}

__attribute__((destructor)) static void finish(void) {
    if (is_preloaded && is_worth_telling() && !table_is_frozen())
        recording_finish(false);
}

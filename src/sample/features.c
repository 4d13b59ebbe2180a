#include "sample/features.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

static bool are_there[FEATURE_COUNT];

const char *feature_name(Feature feature) {
    static const char *const names[] = {"pidfd", "smaps_rollup", "children"};
    return names[feature];
}

static void find_features(void) {
    AUTO_CLOSE int self = file_open_at(AT_FDCWD, "/proc/self");
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++) {
        /* What is ruled out is not even tried, since a sandbox may kill for that. */
        are_there[feature] =
            !strstr(getenv("LEAKBRAKE_WITHOUT") ?: "", feature_name(feature)) &&
            (feature == FEATURE_PIDFD
                 ? syscall(SYS_pidfd_send_signal, self, 0, NULL, 0)
                 : access(feature == FEATURE_CHILDREN ? "/proc/thread-self/children" : "/proc/self/smaps_rollup",
                          F_OK)) == 0;
    }
}

bool feature_is_there(Feature feature) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_features);
    return are_there[feature];
}

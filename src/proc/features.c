#include "proc/features.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

static bool are_there[FEATURE_COUNT];

const char *feature_name(Feature feature) {
    static const char *const names[] = {"pidfd", "smaps_rollup", "children", "pss", "signal_masks"};
    return names[feature];
}

static bool status_has(int self, const char *key) {
    AUTO_FCLOSE FILE *status = file_stream_at(self, "status");
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; status && getline(&line, &size, status) > 0;)
        if (file_field(line, key))
            return true;
    return false;
}

static bool try_feature(int self, Feature feature) {
    switch (feature) {
    case FEATURE_PIDFD:
        return syscall(SYS_pidfd_send_signal, self, 0, NULL, 0) == 0;
    case FEATURE_SMAPS_ROLLUP:
        return access("/proc/self/smaps_rollup", F_OK) == 0;
    case FEATURE_CHILDREN:
        return access("/proc/thread-self/children", F_OK) == 0;
    case FEATURE_PSS: /* gVisor prints RSS as PSS. What gives it away is that it does not divide RSS by kind. */
        return status_has(self, "RssAnon:");
    default:
        return status_has(self, "SigCgt:");
    }
}

static void find_features(void) {
    AUTO_CLOSE int self = file_open_at(AT_FDCWD, "/proc/self");
    /* What is ruled out is not even tried, since a sandbox may kill for that. */
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++)
        are_there[feature] =
            !strstr(getenv("LEAKBRAKE_WITHOUT") ?: "", feature_name(feature)) && try_feature(self, feature);
}

bool feature_is_there(Feature feature) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_features);
    return are_there[feature];
}

/* One message from a probe. It is untrusted input, so only the known fields are kept, each within its bounds.
 * docs/architecture.md has the format. */
#pragma once

#include <sys/types.h>

#include "base/names.h"
#include "record/cause.h"

#define PROBE_MAX_GPUS 16

/* What a framework says of one of its devices. */
typedef struct FrameworkGpu {
    DeviceName name; /* its own: "cuda:0" */
    char hint[64];   /* a UUID, or the entry of CUDA_VISIBLE_DEVICES */
    double allocated, reserved, capacity;
    double failures; /* how often it has run out; NAN for never */
} FrameworkGpu;

typedef struct Answer {
    Cause *cause; /* NULL if it found none */
    json_t *notes, *counters;
    double remaining_bytes; /* that a bounded container has yet to take */
    double peak_bytes;      /* only if the probe of an earlier release explains a peak, unasked */
} Answer;

/* In the order of their names in the message. */
typedef enum Lack { LACKS_NOTHING, LACKS_HOST, LACKS_GPU, LACKS_SHARED } Lack;

/* An exception that nothing caught. NAN stands for what is not known. */
typedef struct UncaughtError {
    char type[64]; /* empty if the message has none */
    Lack lack;
    double requested;
    char shape[128]; /* "shape (2, 3) and type float32", or empty */
    List locations;
    double capacity, free;         /* of the GPU, or of /dev/shm */
    double own, allocated, cached; /* on the GPU: the process, its tensors, and the rest of its framework's pool */
    double parameters, gradients, optimizer; /* among those tensors */
} UncaughtError;

/* A variable, and the lines that made what it holds. */
typedef struct FoundHolder {
    char name[128];
    double bytes;
    List locations;
    double bytes_at[CAUSE_MAX_LOCATIONS];
} FoundHolder;

/* NAN stands for what it does not say. */
typedef struct ProbeMessage {
    double step;
    ino_t *shm_inodes; /* of files that it has made */
    size_t shm_inode_count;
    uint64_t handlers; /* the signals that its Python handles, as a mask */
    FrameworkGpu gpus[PROBE_MAX_GPUS];
    size_t gpu_count;
    double freed_heap_bytes;
    double own_bytes;      /* that its inquiries have added to the process */
    double exit_bytes;     /* anonymous, as its interpreter's teardown begins */
    char no_recorder[160]; /* why the recorder is off although it was asked for, or empty */
    UncaughtError error;
    List holders; /* of FoundHolder */
    Answer answer;
    int rank;         /* or -1 */
    pid_t dead_child; /* or 0 */
    int child_signal;
    bool is_native;     /* its thread is the recorder's, which can trim */
    bool is_table_only; /* it has no thread, and takes no question */
    bool is_importing, is_searching, wants_peak_explained;
    bool has_handlers, has_own_term_handler, has_gpus, has_trimmed, has_failed_allocation, has_holders, has_answer;
} ProbeMessage;

/* False, with nothing to finish, if it is no message of a version that we know. */
bool probe_message_parse(const char *text, size_t size, ProbeMessage *ret);
void probe_message_finish(ProbeMessage *message);

void found_holders_finish(List *holders);

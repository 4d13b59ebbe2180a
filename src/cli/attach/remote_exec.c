#include "cli/attach/remote_exec.h"

#include <errno.h>
#include <string.h>

/* _PyRuntime begins with a table of offsets, _Py_DebugOffsets. These are places in that of 3.14. */
enum {
    FREE_THREADED = 2,
    INTERPRETERS_HEAD = 5,
    INTERPRETER_ID = 7,
    INTERPRETER_NEXT = 8,
    THREADS_MAIN = 10,
    EVAL_BREAKER = 89,
    DEBUGGER_SUPPORT,
    DEBUGGING_ENABLED,
    PENDING_CALL,
    SCRIPT_PATH,
    SCRIPT_PATH_SIZE,
    OFFSETS,
};

#define COOKIE "xdebugpy"
#define PATH_BYTES 512
#define MAX_INTERPRETERS 4096

/* The eval breaker cannot be changed atomically from outside. So its low byte is written with PLEASE_STOP, and with
 * each bit that would be missed if we cleared it: signals, pending calls and an exception. One too many is harmless. */
#define BREAKER_BITS 0x2e
#define BREAKER_MERGE_BIT 0x40

static uint64_t pointer_at(const Image *image, uint64_t address) {
    uint64_t value = 0;
    image_read(image, address, &value, sizeof value);
    return value;
}

int remote_exec_find(const Interpreter *interpreter, RemoteExec *ret, Error *error) {
    const Image *image = &interpreter->image;
    uint64_t runtime = interpreter_symbol(interpreter, "_PyRuntime"), offsets[OFFSETS];
    if (!image_read(image, runtime, offsets, sizeof offsets) || memcmp(offsets, COOKIE, strlen(COOKIE)) != 0 ||
        offsets[SCRIPT_PATH_SIZE] != PATH_BYTES)
        return error_set(error, -ENOTSUP, "runs a build of Python 3.14 that this leakbrake does not know");
    uint64_t state = pointer_at(image, runtime + offsets[INTERPRETERS_HEAD]);
    for (int i = 0; state && i < MAX_INTERPRETERS && pointer_at(image, state + offsets[INTERPRETER_ID]) != 0; i++)
        state = pointer_at(image, state + offsets[INTERPRETER_NEXT]);
    int32_t is_enabled = 0;
    if (!state || !image_read(image, state + offsets[DEBUGGING_ENABLED], &is_enabled, sizeof is_enabled))
        return error_set(error, -EAGAIN, "has not started its Python, or has ended it");
    if (is_enabled != 1)
        return error_set(error, -EBUSY,
                         "has remote debugging switched off (PYTHON_DISABLE_REMOTE_DEBUG, or -X disable-remote-debug); "
                         "start it again under `leakbrake run`");
    uint64_t thread = pointer_at(image, state + offsets[THREADS_MAIN]), support = thread + offsets[DEBUGGER_SUPPORT];
    *ret = (RemoteExec){0};
    if (thread)
        *ret = (RemoteExec){support + offsets[PENDING_CALL], support + offsets[SCRIPT_PATH],
                            thread + offsets[EVAL_BREAKER], offsets[FREE_THREADED] != 0};
    return 0;
}

static bool is_ours(const Image *image, const RemoteExec *remote, const char *script) {
    char path[PATH_BYTES];
    return image_read(image, remote->script_path, path, sizeof path) && strncmp(path, script, sizeof path) == 0;
}

int remote_exec_ask(const Interpreter *interpreter, const RemoteExec *remote, const char *script, Error *error) {
    const Image *image = &interpreter->image;
    uint8_t bits = BREAKER_BITS | (remote->is_free_threaded ? BREAKER_MERGE_BIT : 0);
    int32_t is_waiting = 1;
    image_read(image, remote->flag, &is_waiting, sizeof is_waiting);
    if ((is_waiting && !is_ours(image, remote, script)) ||
        !image_write(image, remote->script_path, script, strlen(script) + 1) ||
        !image_write(image, remote->flag, &(int32_t){1}, sizeof(int32_t)) ||
        !image_write(image, remote->eval_breaker, &bits, sizeof bits))
        return error_set(error, -EAGAIN, "has yet to run another debugger's script; try again later");
    return 0;
}

void remote_exec_cancel(const Interpreter *interpreter, const RemoteExec *remote, const char *script) {
    if (remote->flag && is_ours(&interpreter->image, remote, script))
        image_write(&interpreter->image, remote->flag, &(int32_t){0}, sizeof(int32_t));
}

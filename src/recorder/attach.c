#include "recorder/attach.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/attach_files.h"
#include "recorder/link.h"
#include "recorder/thread.h"

/* A hook of a fork, and a function or a signal's handler inside it. */
#define MAX_HOOK_DEPTH 2

static struct {
    PyObject *functions, *bundle;
    char *loader; /* the source of the first module */
    char error_path[ATTACH_MAX_PATH];
} next;

/* In the probe's thread. A collection there would run the job's finalizers, so none is made until `prepare` has seen
 * to that. */
static PyObject *boot(void) {
    bool was_collecting = PyGC_Disable && PyGC_Disable();
    PyObject *names = Py_BuildValue("{sO}", "__builtins__", PyEval_GetBuiltins());
    PyObject *code = names ? Py_CompileStringExFlags(next.loader, "<leakbrake>", PY_FILE_INPUT, NULL, -1) : NULL;
    PyObject *ran = code ? PyEval_EvalCode(code, names, names) : NULL;
    PyObject *start = ran ? PyObject_CallFunction(PyDict_GetItemString(names, "prepare"), "O", next.bundle) : NULL;
    if (was_collecting)
        PyGC_Enable();
    PyObject *tick = start ? PyObject_CallFunction(start, "Oy", next.functions, next.error_path) : NULL;
    PyObject *used[] = {start, ran, code, names, next.bundle, next.functions};
    for (size_t i = 0; i < sizeof used / sizeof(PyObject *); i++)
        Py_DecRef(used[i]);
    free(next.loader);
    return tick && PyCallable_Check(tick) ? tick : NULL;
}

static bool read_bundle(const char *directory) {
    char path[ATTACH_MAX_PATH], *bytes = malloc(ATTACH_MAX_BUNDLE + 1);
    snprintf(path, sizeof path, "%s/" ATTACH_BUNDLE, directory);
    int fd = bytes ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t length = fd < 0 ? -1 : read(fd, bytes, ATTACH_MAX_BUNDLE);
    if (fd >= 0)
        close(fd);
    next.bundle = NULL;
    if (length > (ssize_t)sizeof ATTACH_FIRST_MODULE) {
        bytes[length] = '\0';
        next.loader = strdup(bytes + sizeof ATTACH_FIRST_MODULE);
        next.bundle = next.loader ? PyBytes_FromStringAndSize(bytes, length) : NULL;
    }
    free(bytes);
    return next.bundle;
}

/* Before the thread starts, and without an import, which may run the job's own hooks. */
static bool follow_forks(PyObject *functions) {
    static bool is_done;
    if (is_done)
        return true;
    PyObject *posix = PyDict_GetItemString(PyImport_GetModuleDict(), "posix");
    PyObject *resume = PyDict_GetItemString(functions, "after_fork");
    PyObject *hooks = Py_BuildValue("{sOsOsO}", "before", PyDict_GetItemString(functions, "before_fork"),
                                    "after_in_parent", resume, "after_in_child", resume);
    PyObject *call = posix && hooks ? PyObject_GetAttrString(posix, "register_at_fork") : NULL;
    PyObject *nothing = call ? Py_BuildValue("()") : NULL;
    PyObject *result = nothing ? PyObject_Call(call, nothing, hooks) : NULL;
    is_done = result;
    PyObject *used[] = {result, nothing, call, hooks};
    for (size_t i = 0; i < sizeof used / sizeof(PyObject *); i++)
        Py_DecRef(used[i]);
    return is_done;
}

/* We may have come in among the hooks of a fork, and too late for ours. Python would then warn of our thread. Returns
 * how many frames up the fork is, or 0. */
static int distance_to_fork(void) {
    PyObject *frame = PyEval_GetFrame(), *word = Py_BuildValue("s", "fork");
    int distance = 0;
    Py_IncRef(frame);
    for (int depth = 1; frame && word && depth <= MAX_HOOK_DEPTH; depth++) {
        PyObject *caller = PyFrame_GetBack(frame), *code = caller ? PyFrame_GetCode(caller) : NULL;
        PyObject *names = code ? PyObject_GetAttrString(code, "co_names") : NULL;
        distance = names && PySequence_Contains(names, word) > 0 ? depth : distance;
        Py_DecRef(names);
        Py_DecRef(code);
        Py_DecRef(frame);
        frame = caller;
    }
    Py_DecRef(frame);
    Py_DecRef(word);
    return distance;
}

void attach_start(PyObject *functions, const char *directory, const char *error_path) {
    char socket[ATTACH_MAX_PATH], refusal[256];
    snprintf(socket, sizeof socket, "%s/" ATTACH_SOCKET, directory);
    if (thread_awaits_start()) { /* for an earlier attach, which may have been killed since */
        link_set_path(socket, true);
        snprintf(next.error_path, sizeof next.error_path, "%s", error_path);
    }
    if (thread_is_on()) {
        snprintf(refusal, sizeof refusal, "it has a probe already, which reports to %s", link_path());
        if (strcmp(socket, link_path()) != 0)
            (void)!symlink(refusal, error_path);
        thread_wake(distance_to_fork()); /* one of an earlier attach then switches itself off */
        return;
    }
    link_set_path(socket, true);
    if (link_is_withdrawn())
        return;
    if (!follow_forks(functions) || !read_bundle(directory)) {
        (void)!symlink("it could not read the probe", error_path);
        return;
    }
    Py_IncRef(next.functions = functions);
    snprintf(next.error_path, sizeof next.error_path, "%s", error_path);
    thread_boot(boot);
    thread_wake(distance_to_fork());
}

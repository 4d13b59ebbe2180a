/* What the probe's Python can call. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include "recorder/attach.h"
#include "recorder/clock.h"
#include "recorder/frames.h"
#include "recorder/link.h"
#include "recorder/place.h"
#include "recorder/recording.h"
#include "recorder/reports.h"
#include "recorder/stacks.h"
#include "recorder/table.h"
#include "recorder/thread.h"
#include "recorder/upkeep.h"

#define EXPORTED __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

static PyObject *none(void) {
    return Py_BuildValue("");
}

/* record(version, is_free_threaded, code, line, standard_library, probe) -> what went wrong, or None */
static PyObject *record(UNUSED PyObject *self, PyObject *arguments) {
    int version, is_free_threaded, line;
    PyObject *code;
    const char *standard_library, *probe;
    if (!PyArg_ParseTuple(arguments, "ipOiyy", &version, &is_free_threaded, &code, &line, &standard_library, &probe))
        return NULL;
    place_start(standard_library, probe);
    if (!frames_start(version, is_free_threaded, code, line))
        return Py_BuildValue("s", "it cannot read the frames of this Python");
    double earlier_bytes = link_is_of_attach() ? reports_own_bytes() : 0;
    void *state = PyEval_SaveThread(); /* with large libraries it takes a while */
    bool has_started = recording_start(earlier_bytes);
    PyEval_RestoreThread(state);
    return has_started ? none() : Py_BuildValue("s", "it cannot hook malloc here");
}

/* start(socket, tick) */
static PyObject *start(UNUSED PyObject *self, PyObject *arguments) {
    const char *path;
    PyObject *tick;
    if (!PyArg_ParseTuple(arguments, "yO", &path, &tick))
        return NULL;
    link_set_path(path, false);
    thread_start(tick);
    return none();
}

static PyObject *finish(UNUSED PyObject *self, UNUSED PyObject *arguments) {
    thread_finish();
    recording_finish(true);
    return none();
}

static PyObject *before_fork(UNUSED PyObject *self, UNUSED PyObject *arguments) {
    thread_before_fork();
    return none();
}

static PyObject *after_fork(UNUSED PyObject *self, UNUSED PyObject *arguments) {
    thread_after_fork();
    return none();
}

static PyObject *is_stopping(UNUSED PyObject *self, UNUSED PyObject *arguments) {
    return Py_BuildValue("i", thread_is_stopping());
}

/* send(bytes) -> whether it went */
static PyObject *send_message(UNUSED PyObject *self, PyObject *arguments) {
    const char *text;
    return PyArg_ParseTuple(arguments, "y", &text) ? Py_BuildValue("i", link_send(text)) : NULL;
}

static PyObject *note(PyObject *arguments, TableKind kind) {
    unsigned number;
    int is_there;
    if (!PyArg_ParseTuple(arguments, "Ip", &number, &is_there))
        return NULL;
    if (is_there)
        table_add((NewSample){table_key(kind, number), kind, .amount = 1});
    else
        table_remove(table_key(kind, number));
    return none();
}

/* note_child(pid, True), for a child of vfork, which cannot be hooked */
static PyObject *note_child(UNUSED PyObject *self, PyObject *arguments) {
    return note(arguments, KIND_CHILD);
}

/* note_segment(number, is_there) */
static PyObject *note_segment(UNUSED PyObject *self, PyObject *arguments) {
    return note(arguments, KIND_SEGMENT);
}

/* read_file(path, max_bytes) -> bytes. It keeps the GIL, and the lowest descriptor only for an instant. */
static PyObject *read_file(UNUSED PyObject *self, PyObject *arguments) {
    const char *path;
    int max_bytes;
    if (!PyArg_ParseTuple(arguments, "yi", &path, &max_bytes))
        return NULL;
    int fd = link_move_aside(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    char *bytes = fd < 0 ? NULL : malloc((size_t)max_bytes);
    ssize_t length = bytes ? read(fd, bytes, (size_t)max_bytes) : -1;
    PyObject *result = length < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyBytes_FromStringAndSize(bytes, length);
    free(bytes);
    if (fd >= 0)
        close(fd);
    return result;
}

/* line_of(address) -> (file, line) that made the block, or None */
static PyObject *line_of(UNUSED PyObject *self, PyObject *arguments) {
    unsigned long address;
    const char *file;
    uint32_t line;
    if (!PyArg_ParseTuple(arguments, "k", &address))
        return NULL;
    return table_find_line(address, &file, &line) ? Py_BuildValue("yI", file, line) : none();
}

/* address_of(bytearray) -> that of its bytes */
static PyObject *address_of(UNUSED PyObject *self, PyObject *arguments) {
    PyObject *array;
    return PyArg_ParseTuple(arguments, "Y", &array) ? Py_BuildValue("k", (uintptr_t)PyByteArray_AsString(array)) : NULL;
}

/* resident_in(address, bytes) -> how many of them are in memory */
static PyObject *resident_in(UNUSED PyObject *self, PyObject *arguments) {
    unsigned long address;
    double size;
    if (!PyArg_ParseTuple(arguments, "kd", &address, &size))
        return NULL;
    return Py_BuildValue("d", (double)upkeep_resident_bytes(address, size, &(int){0}));
}

/* These three are for a job in which gevent or a mock has replaced Python's own. */
static PyObject *monotonic(UNUSED PyObject *self, UNUSED PyObject *arguments) {
    return Py_BuildValue("d", now_s());
}

static PyObject *get_ident(UNUSED PyObject *self, UNUSED PyObject *arguments) {
    return Py_BuildValue("k", (unsigned long)pthread_self());
}

static PyObject *sleep_for(UNUSED PyObject *self, PyObject *arguments) {
    double seconds;
    if (!PyArg_ParseTuple(arguments, "d", &seconds))
        return NULL;
    void *state = PyEval_SaveThread();
    usleep((useconds_t)(seconds * 1e6));
    PyEval_RestoreThread(state);
    return none();
}

EXPORTED void leakbrake_attach(const char *directory, const char *error_path);

/* attach(directory, error_path) */
static PyObject *attach(UNUSED PyObject *self, PyObject *arguments) {
    const char *directory, *error_path;
    if (!PyArg_ParseTuple(arguments, "yy", &directory, &error_path))
        return NULL;
    leakbrake_attach(directory, error_path);
    return none();
}

static PyObject *list_functions(void) {
    static PyMethodDef methods[] = {
        {"record", record, METH_VARARGS, NULL},
        {"start", start, METH_VARARGS, NULL},
        {"finish", finish, METH_VARARGS, NULL},
        {"before_fork", before_fork, METH_VARARGS, NULL},
        {"after_fork", after_fork, METH_VARARGS, NULL},
        {"is_stopping", is_stopping, METH_VARARGS, NULL},
        {"send", send_message, METH_VARARGS, NULL},
        {"note_child", note_child, METH_VARARGS, NULL},
        {"note_segment", note_segment, METH_VARARGS, NULL},
        {"read_file", read_file, METH_VARARGS, NULL},
        {"stacks", stacks_take, METH_VARARGS, NULL},
        {"line_of", line_of, METH_VARARGS, NULL},
        {"address_of", address_of, METH_VARARGS, NULL},
        {"resident_in", resident_in, METH_VARARGS, NULL},
        {"monotonic", monotonic, METH_VARARGS, NULL},
        {"get_ident", get_ident, METH_VARARGS, NULL},
        {"sleep", sleep_for, METH_VARARGS, NULL},
        {"attach", attach, METH_VARARGS, NULL},
    };
    PyObject *functions = PyDict_New();
    for (size_t i = 0; functions && i < sizeof methods / sizeof *methods; i++) {
        PyObject *function = PyCFunction_NewEx(&methods[i], NULL, NULL);
        if (function)
            PyDict_SetItemString(functions, methods[i].name, function);
        Py_DecRef(function);
    }
    return functions;
}

/* The injected code calls it, with the GIL, wherever the job happens to be. */
void leakbrake_attach(const char *directory, const char *error_path) {
    int saved_errno = errno;
    PyObject *functions = list_functions();
    if (functions)
        attach_start(functions, directory, error_path);
    Py_DecRef(functions);
    PyErr_Clear();
    errno = saved_errno;
}

/* It hands over its functions in an ImportError, and makes no module. A module's definition differs between builds of
 * Python, and this one would turn the GIL on in a free-threaded build. */
EXPORTED PyObject *PyInit_recorder(void);
PyObject *PyInit_recorder(void) {
    if (!Py_IsInitialized) /* we were preloaded, and the program has loaded Python since */
        return NULL;
    PyObject *functions = list_functions();
    if (functions)
        PyErr_SetObject(PyExc_ImportError, functions);
    Py_DecRef(functions);
    return NULL;
}

/* What the probe's Python can call. */
#include <pthread.h>
#include <stddef.h>

#include "recorder/frames.h"
#include "recorder/hooks.h"
#include "recorder/link.h"
#include "recorder/place.h"
#include "recorder/table.h"
#include "recorder/thread.h"

#define UNUSED __attribute__((unused))

static bool is_recording;

static PyObject *none(void) {
    return Py_BuildValue("");
}

static void on_fork_in_child(void) {
    thread_forget();
    if (is_recording)
        table_start();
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
    if (is_recording)
        return none();
    is_recording = table_start();
    return is_recording && hooks_install() ? none() : Py_BuildValue("s", "it cannot hook malloc here");
}

/* start(socket, tick) */
static PyObject *start(UNUSED PyObject *self, PyObject *arguments) {
    static bool has_fork_handler;
    const char *path;
    PyObject *tick;
    if (!PyArg_ParseTuple(arguments, "yO", &path, &tick))
        return NULL;
    has_fork_handler = has_fork_handler || pthread_atfork(NULL, NULL, on_fork_in_child) == 0;
    link_set_path(path);
    thread_start(tick);
    return none();
}

static PyObject *finish(UNUSED PyObject *self, UNUSED PyObject *arguments) {
    thread_finish();
    table_stop_frames();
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

/* It hands over its functions in an ImportError, and makes no module. A module's definition differs between builds of
 * Python, and this one would turn the GIL on in a free-threaded build. */
__attribute__((visibility("default"))) PyObject *PyInit_recorder(void);
PyObject *PyInit_recorder(void) {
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
    };
    PyObject *functions = PyDict_New();
    for (size_t i = 0; functions && i < sizeof methods / sizeof *methods; i++) {
        PyObject *function = PyCFunction_NewEx(&methods[i], NULL, NULL);
        if (function)
            PyDict_SetItemString(functions, methods[i].name, function);
        Py_DecRef(function);
    }
    if (functions)
        PyErr_SetObject(PyExc_ImportError, functions);
    Py_DecRef(functions);
    return NULL;
}

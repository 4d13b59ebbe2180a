#include "recorder/stacks.h"

#include <stddef.h>

/* Takes over `item`, which may be NULL. */
static void append(PyObject *list, PyObject *item) {
    if (list && item)
        PyList_Append(list, item);
    Py_DecRef(item);
}

static PyObject *list_frames(PyObject *frame) {
    PyObject *list = PyList_New(0);
    for (Py_IncRef(frame); frame;) {
        append(list, Py_BuildValue("Ni", PyFrame_GetCode(frame), PyFrame_GetLineNumber(frame)));
        PyObject *caller = PyFrame_GetBack(frame);
        Py_DecRef(frame);
        frame = caller;
    }
    return list;
}

PyObject *stacks_take(__attribute__((unused)) PyObject *self, PyObject *arguments) {
    PyObject *current_frames, *thread, *frame;
    PyObject *frames =
        PyArg_ParseTuple(arguments, "O", &current_frames) ? PyObject_CallFunction(current_frames, NULL) : NULL;
    PyObject *stacks = frames ? PyList_New(0) : NULL;
    for (long position = 0; stacks && PyDict_Next(frames, &position, &thread, &frame);)
        append(stacks, Py_BuildValue("ON", thread, list_frames(frame)));
    Py_DecRef(frames);
    return stacks;
}

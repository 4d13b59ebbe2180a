/* The few functions of Python's C API that the recorder calls. All are the same from 3.9 on, so one build serves every
 * Python, and the dynamic linker finds them in the job. */
#pragma once

typedef struct PyObject PyObject;

typedef struct PyMethodDef {
    const char *name;
    PyObject *(*call)(PyObject *self, PyObject *arguments);
    int flags;
    const char *doc;
} PyMethodDef;
#define METH_VARARGS 1

extern PyObject *PyExc_ImportError, *PyExc_OSError;
extern char PyCode_Type[], PyUnicode_Type[], PyBytes_Type[];

int Py_IsInitialized(void);
int Py_AddPendingCall(int (*call)(void *), void *argument);
void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
PyObject *Py_BuildValue(const char *format, ...);
int PyArg_ParseTuple(PyObject *arguments, const char *format, ...);
PyObject *PyObject_CallFunction(PyObject *callable, const char *format, ...);
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module);
PyObject *PyDict_New(void);
int PyDict_SetItemString(PyObject *dict, const char *key, PyObject *value);
int PyDict_Next(PyObject *dict, long *position, PyObject **key, PyObject **value);
PyObject *PyList_New(long size);
int PyList_Append(PyObject *list, PyObject *item);
void PyErr_SetObject(PyObject *type, PyObject *value);
void PyErr_Clear(void);
PyObject *PyErr_SetFromErrno(PyObject *type);
PyObject *PyBytes_FromStringAndSize(const char *bytes, long size);
double PyFloat_AsDouble(PyObject *number);
char *PyByteArray_AsString(PyObject *array);

PyObject *PyEval_GetFrame(void);
PyObject *PyFrame_GetBack(PyObject *frame);
PyObject *PyFrame_GetCode(PyObject *frame);
int PyFrame_GetLineNumber(PyObject *frame);

int PyGILState_Ensure(void);
void PyGILState_Release(int state);
void *PyGILState_GetThisThreadState(void);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *state);

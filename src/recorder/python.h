/* The few functions of Python's C API that the recorder calls. Unless noted, they are the same from 3.9 on, so one
 * build serves every Python, and the dynamic linker finds them in the job. In a program without Python they are all
 * NULL. */
#pragma once

#define PY_API extern __attribute__((weak, visibility("default")))

typedef struct PyObject PyObject;

typedef struct PyMethodDef {
    const char *name;
    PyObject *(*call)(PyObject *self, PyObject *arguments);
    int flags;
    const char *doc;
} PyMethodDef;
#define METH_VARARGS 1
#define PY_FILE_INPUT 257

PY_API PyObject *PyExc_ImportError, *PyExc_OSError;
PY_API char PyCode_Type[], PyUnicode_Type[], PyBytes_Type[];

PY_API int Py_IsInitialized(void);
PY_API int Py_AddPendingCall(int (*call)(void *), void *argument);
PY_API void Py_IncRef(PyObject *object);
PY_API void Py_DecRef(PyObject *object);
PY_API PyObject *Py_BuildValue(const char *format, ...);
PY_API int PyArg_ParseTuple(PyObject *arguments, const char *format, ...);
PY_API PyObject *PyObject_Call(PyObject *callable, PyObject *arguments, PyObject *keywords);
PY_API PyObject *PyObject_CallFunction(PyObject *callable, const char *format, ...);
PY_API PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
PY_API int PyCallable_Check(PyObject *object);
PY_API int PySequence_Contains(PyObject *sequence, PyObject *item);
PY_API PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module);
PY_API PyObject *PyDict_New(void);
PY_API PyObject *PyDict_GetItemString(PyObject *dict, const char *key);
PY_API int PyDict_SetItemString(PyObject *dict, const char *key, PyObject *value);
PY_API int PyDict_Next(PyObject *dict, long *position, PyObject **key, PyObject **value);
PY_API PyObject *PyList_New(long size);
PY_API int PyList_Append(PyObject *list, PyObject *item);
PY_API void PyErr_SetObject(PyObject *type, PyObject *value);
PY_API void PyErr_Clear(void);
PY_API PyObject *PyErr_SetFromErrno(PyObject *type);
PY_API PyObject *PyBytes_FromStringAndSize(const char *bytes, long size);
PY_API double PyFloat_AsDouble(PyObject *number);
PY_API char *PyByteArray_AsString(PyObject *array);

PY_API PyObject *PyImport_GetModuleDict(void);
PY_API PyObject *Py_CompileStringExFlags(const char *source, const char *file, int start, void *flags, int optimize);
PY_API PyObject *PyEval_EvalCode(PyObject *code, PyObject *globals, PyObject *locals);
PY_API PyObject *PyEval_GetBuiltins(void);
/* From 3.10 on. */
PY_API int PyGC_Disable(void);
PY_API int PyGC_Enable(void);

PY_API PyObject *PyEval_GetFrame(void);
PY_API PyObject *PyFrame_GetBack(PyObject *frame);
PY_API PyObject *PyFrame_GetCode(PyObject *frame);
PY_API int PyFrame_GetLineNumber(PyObject *frame);

PY_API int PyGILState_Ensure(void);
PY_API void PyGILState_Release(int state);
PY_API void *PyGILState_GetThisThreadState(void);
PY_API void *PyEval_SaveThread(void);
PY_API void PyEval_RestoreThread(void *state);

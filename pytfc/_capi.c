// The hand-written part of the extension pytfc._capi. build.py puts cffi's wrappers after it.
//
// The extension does not link the core. Stock TensorFlow loads itself with RTLD_GLOBAL, and would capture
// every call by name. So each API function is a pointer, which bind() looks up in our library alone.
#include <Python.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static void *open_library(PyObject *path) {
  wchar_t *name = PyUnicode_AsWideCharString(path, NULL);
  if (!name) return NULL;
  void *library = LoadLibraryExW(name, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
  int error = (int)GetLastError();
  PyMem_Free(name);
  return library
             ? library
             : PyErr_Format(PyExc_ImportError, "Cannot load pytfc's C library: %S: error %d", path, error);
}

static void *find_symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }
static bool may_be_main_thread(void) { return true; }
#else
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *open_library(PyObject *path) {
  PyObject *name = PyUnicode_EncodeFSDefault(path);
  if (!name) return NULL;
  void *library = dlopen(PyBytes_AsString(name), RTLD_NOW | RTLD_LOCAL);
  Py_DECREF(name);
  return library ? library : PyErr_Format(PyExc_ImportError, "Cannot load pytfc's C library: %s", dlerror());
}

static void *find_symbol(void *library, const char *name) { return dlsym(library, name); }
static bool may_be_main_thread(void) { return syscall(SYS_gettid) == getpid(); }
#endif

// cffi assigns returned structs, which a const member (as in TF_WhileParams) would forbid.
#define const
#include "tf_c_api.h"
#undef const

// Defines API_FUNCTIONS(X), and turns each function's name into a call through its pointer.
#include "bound_functions.h"

static PyObject *pending_type, *pending_value, *pending_traceback;

static int raise_pending(void *unused) {
  PyErr_Restore(pending_type, pending_value, pending_traceback);
  pending_type = pending_value = pending_traceback = NULL;
  return -1;
}

// Runs Python's signal handlers in the middle of a long call. If one raises, as Ctrl-C's does, the call is
// cancelled, and the exception is raised as soon as the interpreter is back.
static bool interrupted(void *unused) {
  if (!may_be_main_thread() || !Py_IsInitialized()) return false;
  PyGILState_STATE state = PyGILState_Ensure();
  bool raised = pending_type != NULL;
  if (!raised && PyErr_CheckSignals() < 0) {
    raised = true;
    PyErr_Fetch(&pending_type, &pending_value, &pending_traceback);
    if (Py_AddPendingCall(raise_pending, NULL) < 0) {
      raise_pending(NULL);
      PyErr_Clear();
    }
  }
  PyGILState_Release(state);
  return raised;
}

static PyObject *bind(PyObject *module, PyObject *path) {
  void *library = open_library(path);
  if (!library) return NULL;
#define LOOK_UP(function) bound_##function = (__typeof__(bound_##function))find_symbol(library, #function);
  API_FUNCTIONS(LOOK_UP)
  if (!bound_TFC_Version) return PyErr_Format(PyExc_ImportError, "%S is not a build of pytfc", path);
  if (bound_TFC_SetInterruptCheck) TFC_SetInterruptCheck(interrupted, NULL);
  Py_RETURN_NONE;
}

static PyObject *untracked(PyObject *module, PyObject *object) {
  if (PyObject_GC_IsTracked(object)) PyObject_GC_UnTrack(object);
  return Py_NewRef(object);
}

static PyObject *lend(PyObject *module, PyObject *object) { return PyLong_FromVoidPtr(Py_NewRef(object)); }

// The deallocator for memory that lend() keeps alive. The library may call it on any thread, even at exit.
static void pytfc_end_loan(void *data, size_t length, void *object) {
  if (!Py_IsInitialized()) return;
  PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF((PyObject *)object);
  PyGILState_Release(state);
}

static void pytfc_release(void *object) { pytfc_end_loan(NULL, 0, object); }

static PyObject *borrowed(PyObject *module, PyObject *address) {
  PyObject *object = PyLong_AsVoidPtr(address);
  return object || PyErr_Occurred() ? Py_XNewRef(object) : Py_NewRef(Py_None);
}

// Adds the functions that _capi.pyi describes. They handle Python objects, so cffi cannot wrap them.
static void pytfc_add_helpers(void) {
  static PyMethodDef helpers[] = {{"bind", bind, METH_O},
                                  {"untracked", untracked, METH_O},
                                  {"lend", lend, METH_O},
                                  {"borrowed", borrowed, METH_O},
                                  {NULL}};
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *module = PyImport_ImportModule("pytfc._capi");
  if (!module || PyModule_AddFunctions(module, helpers) < 0) PyErr_WriteUnraisable(module);
  Py_XDECREF(module);
  PyGILState_Release(state);
}

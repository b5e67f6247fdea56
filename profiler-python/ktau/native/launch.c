/* Runs the program of `python -m ktau` with none of ktau's frames below it, so that its
 * tracebacks, its stack and its depth of recursion are those of a plain run.
 *
 * The launcher ends itself with an exception. Once every frame is gone, the interpreter calls
 * `sys.excepthook`, which for that one time is `run_program`. */

#include "native.h"

#include <signal.h>
#include <unistd.h>

#ifdef Py_LIMITED_API
PyAPI_FUNC(int) PyRun_SimpleFileExFlags(FILE *, const char *, int, void *);
#endif

static void restore_error_state(PyObject *excepthook) {
    static const char *const names[] = {"last_exc", "last_type", "last_value", "last_traceback"};
    PySys_SetObject("excepthook", excepthook);
    for (size_t index = 0; index < Py_ARRAY_LENGTH(names); index++) {
        if (PySys_GetObject(names[index])) PySys_SetObject(names[index], NULL);
    }
}

static void end_by_interrupt(void) {
    signal(SIGINT, SIG_DFL);
    kill(getpid(), SIGINT);
}

static bool run_script(int descriptor, const char *path) {
    FILE *file = fdopen(descriptor, "rb");
    if (!file) perror(path);
    return file && PyRun_SimpleFileExFlags(file, path, true, NULL) == 0;
}

static bool run_module(PyObject *runner, PyObject *arguments, bool is_interactive) {
    PyObject *result = PyObject_CallObject(runner, arguments);
    if (result) {
        Py_DECREF(result);
        return true;
    }
    if (PyErr_Occurred() == PyExc_KeyboardInterrupt && !is_interactive) Py_AtExit(end_by_interrupt);
    PyErr_Print();
    return false;
}

/* When this returns, the interpreter goes on as after any exception that it has shown. */
static PyObject *run_program(PyObject *plan, PyObject *Py_UNUSED(error)) {
    PyObject *excepthook, *program, *detail;
    int is_interactive;
    if (!PyArg_ParseTuple(plan, "OpOO", &excepthook, &is_interactive, &program, &detail)) {
        return NULL;
    }
    /* `sys` has the only reference to this function, whose plan must last. */
    Py_XINCREF(PySys_GetObject("excepthook"));
    restore_error_state(excepthook);
    Py_LeaveRecursiveCall();
    bool succeeded = PyLong_Check(program)
                         ? run_script((int)PyLong_AsLong(program), PyBytes_AsString(detail))
                         : run_module(program, detail, is_interactive);
    if (succeeded && !is_interactive) Py_Exit(0);
    return Py_EnterRecursiveCall("") == 0 ? none() : NULL;
}

static PyObject *program_runner(PyObject *Py_UNUSED(module), PyObject *plan) {
    static PyMethodDef definition = {"run_program", run_program, METH_VARARGS, NULL};
    return PyCFunction_NewEx(&definition, plan, NULL);
}

PyMethodDef launch_functions[] = {{"program_runner", program_runner, METH_VARARGS, NULL}, {0}};

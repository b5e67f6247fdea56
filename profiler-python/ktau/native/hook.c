/* Makes a region of every function: through `sys.monitoring` from Python 3.12, and before that as
 * each thread's profile function. No hook ever raises an exception or runs Python code. */

#include "native.h"

#include <stddef.h>

/* Public since before 3.10, and outside the limited API. */
#ifdef Py_LIMITED_API
enum {
    PyTrace_CALL = 0,
    PyTrace_RETURN = 3,
    PyTrace_C_CALL,
    PyTrace_C_EXCEPTION,
    PyTrace_C_RETURN
};
PyAPI_FUNC(void)
    PyEval_SetProfile(int (*)(PyObject *, PyFrameObject *, int, PyObject *), PyObject *);
PyAPI_FUNC(int) PySys_AddAuditHook(int (*)(const char *, PyObject *, void *), void *);
#endif

static int shows_builtins;
/* What the hook adds to a start or a stop, in picoseconds as text. Empty until it is measured. */
static char cost_ps[24];
/* Tells whether the hook still runs. */
static unsigned long calls_seen;

static void announce_cost(Thread *thread) {
    thread->announced = **ktau.beacon;
    ktau.metadata("ktau.hook_ps", cost_ps);
}

/* `function` is what the end of the call will be known by. */
static void enter_code(PyObject *code, const void *function) {
    Thread *thread = current_thread();
    Stack *stack = &thread->stack;
    Handle handle = handle_of_code(code);
    if (handle && thread->announced != **ktau.beacon && *cost_ps) announce_cost(thread);
    if (stack->depth > 0 && stack->calls[stack->depth - 1].namesake == code) handle = NULL;
    calls_seen++;
    stack_push(stack, (Call){.handle = handle, .function = function});
}

static void enter_builtin(PyObject *caller, PyObject *callable) {
    const PyMethodDef *definition = builtin_definition(callable);
    if (!definition) return;
    Handle handle = is_shown(caller) ? handle_of_builtin(callable, definition) : NULL;
    stack_push(&current_thread()->stack, (Call){.handle = handle, .function = definition});
}

static void leave_builtin(PyObject *callable) {
    const PyMethodDef *definition = builtin_definition(callable);
    if (definition) stack_leave_function(&this_thread.stack, definition, false);
}

/* Callbacks of `sys.monitoring`. Their arguments begin with the code and the instruction's offset.
 * A built-in function would check the depth of recursion first, and could fail. */

typedef struct {
    PyObject_HEAD
    Vectorcall call;
} Callback;

enum { CODE, OFFSET, CALLABLE };

/* From Python 3.13, signal handlers run in a function's first instruction, before its start is
 * announced. These are the bytes of that instruction there, and empty in earlier versions. */
static PyObject *unannounced_start;

/* The end of a call that never began must not be taken for that of an outer call of its code. */
static bool was_announced(PyObject *code, PyObject *offset) {
    Py_ssize_t size = PyBytes_Size(unannounced_start), place = PyLong_AsSsize_t(offset);
    PyObject *bytes = size > 0 ? PyObject_GetAttrString(code, "co_code") : NULL;
    bool is_start =
        bytes && place >= 0 && place + size <= PyBytes_Size(bytes) &&
        memcmp(PyBytes_AsString(bytes) + place, PyBytes_AsString(unannounced_start), size) == 0;
    Py_XDECREF(bytes);
    PyErr_Clear();
    return !is_start;
}

static void unwind(PyObject *code, PyObject *offset) {
    if (was_announced(code, offset)) stack_leave_function(&this_thread.stack, code, true);
}

#define CALLBACK(name, action)                                                   \
    static PyObject *name(PyObject *Py_UNUSED(self), PyObject *const *arguments, \
                          size_t Py_UNUSED(count), PyObject *Py_UNUSED(names)) { \
        action;                                                                  \
        return none();                                                           \
    }

CALLBACK(on_start, enter_code(arguments[CODE], arguments[CODE]))
CALLBACK(on_return, stack_leave_function(&current_thread()->stack, arguments[CODE], false))
CALLBACK(on_unwind, unwind(arguments[CODE], arguments[OFFSET]))
CALLBACK(on_call, enter_builtin(arguments[CODE], arguments[CALLABLE]))
CALLBACK(on_builtin_end, leave_builtin(arguments[CALLABLE]))

static const struct {
    const char *event;
    Vectorcall call;
} callbacks[] = {
    {"PY_START", on_start},   {"PY_RESUME", on_start},      {"PY_THROW", on_start},
    {"PY_RETURN", on_return}, {"PY_YIELD", on_return},      {"PY_UNWIND", on_unwind},
    {"CALL", on_call},        {"C_RETURN", on_builtin_end}, {"C_RAISE", on_builtin_end},
};

static PyMemberDef callback_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Callback, call), READONLY, NULL},
    {0},
};

static PyType_Spec callback_spec = {
    .name = "ktau._native.Callback",
    .basicsize = sizeof(Callback),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots =
        (PyType_Slot[]){{Py_tp_call, PyVectorcall_Call}, {Py_tp_members, callback_members}, {0}},
};

int hook_init(PyObject *module) {
    PyObject *type = PyType_FromSpec(&callback_spec);
    PyObject *by_event = type ? PyDict_New() : NULL;
    int status = by_event ? PyModule_AddObjectRef(module, "callbacks", by_event) : -1;
    for (size_t index = 0; status == 0 && index < Py_ARRAY_LENGTH(callbacks); index++) {
        PyObject *callback = PyType_GenericAlloc((PyTypeObject *)type, 0);
        if (callback) ((Callback *)callback)->call = callbacks[index].call;
        status = callback ? PyDict_SetItemString(by_event, callbacks[index].event, callback) : -1;
        Py_XDECREF(callback);
    }
    Py_XDECREF(type);
    Py_XDECREF(by_event);
    return status;
}

/* The profile function. It has no object, so `sys.getprofile()` is None, as it is without ktau. */

static int on_event(PyObject *Py_UNUSED(object), PyFrameObject *frame, int event, PyObject *value) {
    if (event >= PyTrace_C_CALL && !shows_builtins) return 0;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    if (event == PyTrace_CALL) {
        enter_code(code, frame);
    } else if (event == PyTrace_RETURN) {
        stack_leave_function(&current_thread()->stack, frame, value == NULL);
    } else if (event == PyTrace_C_CALL) {
        enter_builtin(code, value);
    } else {
        leave_builtin(value);
    }
    Py_DECREF(code);
    return 0;
}

static void set_profile_function(void) {
    this_thread.has_profile_function = false;
    PyEval_SetProfile(on_event, NULL);
    this_thread.has_profile_function = true;
}

/* Runs in the main thread, after a change of any thread's profile function. */
static int retake_if_free(void *Py_UNUSED(unused)) {
    PyObject *getter = PySys_GetObject("getprofile");
    PyObject *other = getter && PyCFunction_Check(getter) ? PyObject_CallNoArgs(getter) : NULL;
    if (other == Py_None && !this_thread.has_profile_function) set_profile_function();
    Py_XDECREF(other);
    PyErr_Clear();
    return 0;
}

/* A thread has one profile function. When the program sets its own, the ends of the open calls
 * will not be seen, so they end here. */
static int on_audit(const char *event, PyObject *Py_UNUSED(arguments), void *Py_UNUSED(unused)) {
    if (strcmp(event, "sys.setprofile") != 0) return 0;
    if (this_thread.has_profile_function) {
        this_thread.has_profile_function = false;
        ktau.count_loss(LOSS_HOOK_REPLACED);
        stack_forget_functions(&this_thread.stack);
    }
    Py_AddPendingCall(retake_if_free, NULL);
    return 0;
}

static PyObject *profile_main_thread(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    set_profile_function();
    return PySys_AddAuditHook(on_audit, NULL) < 0 ? NULL : none();
}

static PyObject *run_thread(PyObject *function, PyObject *arguments, PyObject *named) {
    set_profile_function();
    return PyObject_Call(function, arguments, named);
}

/* Stands in for `start`, which is `_thread.start_new_thread`. */
static PyObject *start_thread(PyObject *start, PyObject *arguments) {
    static PyMethodDef run = {"run", AS_METHOD(run_thread), METH_VARARGS | METH_KEYWORDS, NULL};
    Py_ssize_t count = PyTuple_Size(arguments);
    if (count < 2 || count > 3 || !PyCallable_Check(PyTuple_GetItem(arguments, 0))) {
        return PyObject_CallObject(start, arguments);
    }
    PyObject *function = PyCFunction_NewEx(&run, PyTuple_GetItem(arguments, 0), NULL);
    if (!function) return NULL;
    PyObject *named = count == 3 ? PyTuple_GetItem(arguments, 2) : NULL;
    PyObject *id =
        PyObject_CallFunctionObjArgs(start, function, PyTuple_GetItem(arguments, 1), named, NULL);
    Py_DECREF(function);
    return id;
}

static PyObject *profiling_starter(PyObject *Py_UNUSED(module), PyObject *start) {
    static PyMethodDef starter = {"start_new_thread", start_thread, METH_VARARGS, NULL};
    return PyCFunction_NewEx(&starter, start, NULL);
}

static PyObject *prepare_hook(PyObject *Py_UNUSED(module), PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "pS", &shows_builtins, &unannounced_start)) return NULL;
    Py_INCREF(unannounced_start);
    return names_init() < 0 ? NULL : none();
}

static PyObject *set_hook_cost(PyObject *Py_UNUSED(module), PyObject *picoseconds) {
    long cost = PyLong_AsLong(picoseconds);
    if (PyErr_Occurred()) return NULL;
    snprintf(cost_ps, sizeof cost_ps, "%ld", cost);
    return none();
}

static PyObject *get_calls_seen(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromUnsignedLong(calls_seen);
}

PyMethodDef hook_functions[] = {
    {"prepare_hook", prepare_hook, METH_VARARGS, NULL},
    {"profile_main_thread", profile_main_thread, METH_NOARGS, NULL},
    {"profiling_starter", profiling_starter, METH_O, NULL},
    {"set_hook_cost", set_hook_cost, METH_O, NULL},
    {"calls_seen", get_calls_seen, METH_NOARGS, NULL},
    {0},
};

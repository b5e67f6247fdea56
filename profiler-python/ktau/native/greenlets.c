/* Gives each greenlet a stack of calls of its own. A greenlet that is not running has no open call
 * in the library, so the work of one is never charged to another. */

#include "native.h"

enum { FOLLOWING = -1 };

static PyObject *modules;
/* The calls of suspended greenlets: the bytes of a Stack by the address of each. */
static PyObject *suspended;

int greenlets_init(void) {
    modules = Py_NewRef(PyImport_GetModuleDict());
    suspended = PyDict_New();
    return suspended ? 0 : -1;
}

static Stack take_stack(PyObject *greenlet) {
    Stack stack = {0};
    PyObject *key = PyLong_FromVoidPtr(greenlet);
    PyObject *kept = key ? PyDict_GetItem(suspended, key) : NULL;
    if (kept) {
        memcpy(&stack, PyBytes_AsString(kept), sizeof stack);
        PyDict_DelItem(suspended, key);
    }
    Py_XDECREF(key);
    return stack;
}

static void keep_stack(PyObject *greenlet, Stack stack) {
    if (stack.depth == 0) {
        free(stack.calls);
        return;
    }
    PyObject *key = PyLong_FromVoidPtr(greenlet);
    PyObject *kept = PyBytes_FromStringAndSize((char *)&stack, sizeof stack);
    if (!key || !kept || PyDict_SetItem(suspended, key, kept) < 0) {
        free(stack.calls);
        ktau.count_loss(LOSS_CALLS_MISSED);
    }
    Py_XDECREF(key);
    Py_XDECREF(kept);
}

/* greenlet calls this after each switch. `inner` is the program's tracer, or None. */
static PyObject *on_switch(PyObject *inner, PyObject *arguments) {
    PyObject *event, *origin, *target;
    if (!PyArg_ParseTuple(arguments, "O(OO)", &event, &origin, &target)) return NULL;
    if (origin != target) {
        Stack left = stack_exchange(&this_thread, take_stack(target));
        /* A greenlet is true while it is alive. */
        if (PyObject_IsTrue(origin) != 1) left.depth = 0;
        keep_stack(origin, left);
        PyErr_Clear();
    }
    return inner == Py_None ? none() : PyObject_CallObject(inner, arguments);
}

/* greenlet has one tracer for each thread. ktau's stays in that place and calls the program's,
 * which is all that `settrace` and `gettrace` then show. These are the originals. */
static PyObject *set_tracer, *get_tracer;

static PyObject *gettrace(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    PyObject *tracer = PyObject_CallNoArgs(get_tracer);
    if (!tracer || !PyCFunction_Check(tracer) || PyCFunction_GetFunction(tracer) != on_switch) {
        return tracer;
    }
    PyObject *inner = Py_NewRef(PyCFunction_GetSelf(tracer));
    Py_DECREF(tracer);
    return inner;
}

static PyObject *settrace(PyObject *Py_UNUSED(self), PyObject *inner) {
    static PyMethodDef definition = {"ktau_tracer", on_switch, METH_VARARGS, NULL};
    PyObject *previous = gettrace(NULL, NULL);
    PyObject *tracer = previous ? PyCFunction_NewEx(&definition, inner, NULL) : NULL;
    PyObject *result = tracer ? PyObject_CallFunctionObjArgs(set_tracer, tracer, NULL) : NULL;
    if (!result) Py_CLEAR(previous);
    Py_XDECREF(tracer);
    Py_XDECREF(result);
    return previous;
}

static bool replace_functions(PyObject *extension) {
    static PyMethodDef functions[] = {
        {"settrace", settrace, METH_O, NULL},
        {"gettrace", gettrace, METH_NOARGS, NULL},
        {0},
    };
    PyObject *package = PyDict_GetItemString(modules, "greenlet");
    set_tracer = PyObject_GetAttrString(extension, "settrace");
    get_tracer = set_tracer ? PyObject_GetAttrString(extension, "gettrace") : NULL;
    return get_tracer && PyModule_AddFunctions(extension, functions) == 0 &&
           (!package || PyModule_AddFunctions(package, functions) == 0);
}

static void follow(PyObject *extension) {
    PyObject *inner = get_tracer || replace_functions(extension) ? gettrace(NULL, NULL) : NULL;
    PyObject *result = inner ? settrace(NULL, inner) : NULL;
    if (!result) ktau.count_loss(LOSS_HOOK_REPLACED);
    Py_XDECREF(inner);
    Py_XDECREF(result);
}

static void look_for_greenlet(Thread *thread) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *extension = PyDict_GetItemString(modules, "greenlet._greenlet");
    thread->modules_seen = extension ? FOLLOWING : PyDict_Size(modules);
    if (extension) follow(extension);
    PyErr_Restore(type, value, traceback);
}

Thread *current_thread(void) {
    Thread *thread = &this_thread;
    if (thread->modules_seen != FOLLOWING && thread->modules_seen != PyDict_Size(modules)) {
        look_for_greenlet(thread);
    }
    return thread;
}

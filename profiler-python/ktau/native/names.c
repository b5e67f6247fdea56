/* Finds the region of a Python function or of a built-in one, and remembers it. */

#include "native.h"

#include <dlfcn.h>

/* A code object has room for each tool's pointer. Python 3.12 renamed the functions. */
static int (*get_extra)(PyObject *, Py_ssize_t, void **);
static int (*set_extra)(PyObject *, Py_ssize_t, void *);
static Py_ssize_t extra_index;

/* Stands in a code object for no region, and for the function with which a `Thread` begins. */
static char no_region, thread_start;

static void *interpreter_function(const char *name, const char *former_name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    return function ? function : dlsym(RTLD_DEFAULT, former_name);
}

int names_init(void) {
    Py_ssize_t (*request_index)(freefunc) = interpreter_function(
        "PyUnstable_Eval_RequestCodeExtraIndex", "_PyEval_RequestCodeExtraIndex");
    get_extra = interpreter_function("PyUnstable_Code_GetExtra", "_PyCode_GetExtra");
    set_extra = interpreter_function("PyUnstable_Code_SetExtra", "_PyCode_SetExtra");
    extra_index = request_index && get_extra && set_extra ? request_index(NULL) : -1;
    if (extra_index >= 0) return 0;
    PyErr_SetString(PyExc_RuntimeError, "this interpreter's code objects have no room for ktau");
    return -1;
}

static bool is(PyObject *text, const char *wanted) {
    return text && PyUnicode_Check(text) && PyUnicode_CompareWithASCIIString(text, wanted) == 0;
}

/* `module.name`, or the name alone in the main module. */
static PyObject *qualified(PyObject *module, PyObject *name) {
    bool is_bare =
        !module || !PyUnicode_Check(module) || is(module, "__main__") || is(module, "__mp_main__");
    return is_bare ? Py_NewRef(name) : PyUnicode_FromFormat("%U.%U", module, name);
}

static const void *describe_code(PyObject *code) {
    PyObject *globals = PyEval_GetGlobals();
    PyObject *module = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
    if (globals && is(PyDict_GetItemString(globals, "__package__"), "ktau")) return &no_region;
    /* Python 3.10 has no qualified name. */
    const char *field = PyObject_HasAttrString(code, "co_qualname") ? "co_qualname" : "co_name";
    PyObject *bare = PyObject_GetAttrString(code, field);
    PyObject *name = bare ? qualified(module, bare) : NULL;
    PyObject *file = name ? PyObject_GetAttrString(code, "co_filename") : NULL;
    PyObject *line = file ? PyObject_GetAttrString(code, "co_firstlineno") : NULL;
    const void *found = NULL;
    if (is(name, "threading.Thread._bootstrap") || is(name, "threading._bootstrap")) {
        found = &thread_start;
    } else if (line) {
        found = region_handle(name, file, (uint32_t)PyLong_AsLong(line), 0);
    }
    Py_XDECREF(bare);
    Py_XDECREF(name);
    Py_XDECREF(file);
    Py_XDECREF(line);
    return found;
}

/* The running frame is `Thread._bootstrap`. Its `name` is a property, which would run Python. */
static void name_thread(void) {
    PyObject *locals = PyObject_GetAttrString((PyObject *)PyEval_GetFrame(), "f_locals");
    PyObject *thread = locals ? PyMapping_GetItemString(locals, "self") : NULL;
    PyObject *name = thread ? PyObject_GetAttrString(thread, "_name") : NULL;
    PyObject *bytes = name ? encode(name) : NULL;
    if (bytes) ktau.name_thread(PyBytes_AsString(bytes));
    PyErr_Clear();
    Py_XDECREF(locals);
    Py_XDECREF(thread);
    Py_XDECREF(name);
    Py_XDECREF(bytes);
}

static void count_unnamed(void) {
    PyErr_Clear();
    ktau.count_loss(LOSS_CALLS_MISSED);
}

Handle handle_of_code(PyObject *code) {
    void *known = NULL;
    get_extra(code, extra_index, &known);
    if (!known) {
        known = (void *)describe_code(code);
        if (!known || set_extra(code, extra_index, known) < 0) {
            count_unnamed();
            return NULL;
        }
    }
    if (known == &thread_start) name_thread();
    return known == &no_region || known == &thread_start ? NULL : known;
}

bool is_shown(PyObject *code) {
    void *known = NULL;
    get_extra(code, extra_index, &known);
    return known && known != &no_region;
}

/* How `PyCFunctionObject` and `PyMethodDescrObject` begin, in every version. */
typedef struct {
    PyObject_HEAD
    const PyMethodDef *definition;
    PyObject *self;
} BuiltinFunction;

typedef struct {
    PyObject_HEAD
    PyObject *type, *name, *qualified_name;
    const PyMethodDef *definition;
} MethodDescriptor;

const PyMethodDef *builtin_definition(PyObject *callable) {
    PyTypeObject *type = Py_TYPE(callable);
    if (type == &PyMethodDescr_Type) return ((MethodDescriptor *)callable)->definition;
    return PyCFunction_Check(callable) ? ((BuiltinFunction *)callable)->definition : NULL;
}

/* A bound method is named after the class of its object, and its descriptor after the class that
 * defines it. */
static PyObject *unbound(PyObject *callable, const PyMethodDef *definition) {
    PyObject *self = PyCFunction_Check(callable) ? ((BuiltinFunction *)callable)->self : NULL;
    PyObject *classes = self ? PyObject_GetAttrString((PyObject *)Py_TYPE(self), "__mro__") : NULL;
    PyObject *found = NULL;
    for (Py_ssize_t index = 0; !found && classes && index < PyTuple_Size(classes); index++) {
        found = PyObject_GetAttrString(PyTuple_GetItem(classes, index), definition->ml_name);
        if (found && builtin_definition(found) != definition) Py_CLEAR(found);
        PyErr_Clear();
    }
    PyErr_Clear();
    Py_XDECREF(classes);
    return found ? found : Py_NewRef(callable);
}

static bool is_own(const PyMethodDef *definition) {
    Dl_info theirs, ours;
    return dladdr(definition, &theirs) && dladdr(&no_region, &ours) &&
           theirs.dli_fbase == ours.dli_fbase;
}

static Handle describe_builtin(PyObject *callable, const PyMethodDef *definition) {
    PyObject *function = unbound(callable, definition);
    PyObject *module = PyObject_GetAttrString(function, "__module__");
    PyErr_Clear();
    PyObject *bare = PyObject_GetAttrString(function, "__qualname__");
    PyObject *name = bare ? qualified(module, bare) : NULL;
    Handle handle = name ? region_handle(name, Py_None, 0, 0) : NULL;
    Py_DECREF(function);
    Py_XDECREF(module);
    Py_XDECREF(bare);
    Py_XDECREF(name);
    return handle;
}

/* A two-way cache, far larger than the set of built-in functions that a program calls. */
enum { BUILTIN_PLACES = 1 << 12 };

static struct Builtin {
    const PyMethodDef *definition;
    /* Tells a definition from an earlier one that was freed, as pybind11's may be. */
    const char *name;
    Handle handle;
} builtins[BUILTIN_PLACES][2];

Handle handle_of_builtin(PyObject *callable, const PyMethodDef *definition) {
    struct Builtin *place = builtins[(uintptr_t)definition / sizeof *definition % BUILTIN_PLACES];
    for (int way = 0; way < 2; way++) {
        if (place[way].definition == definition && place[way].name == definition->ml_name) {
            return place[way].handle;
        }
    }
    Handle handle = NULL;
    if (!is_own(definition) && !(handle = describe_builtin(callable, definition))) {
        count_unnamed();
        return NULL;
    }
    place[1] = place[0];
    place[0] = (struct Builtin){definition, definition->ml_name, handle};
    return handle;
}

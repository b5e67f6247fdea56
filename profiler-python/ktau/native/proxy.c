/* What a decorator returns: a proxy that runs each call of a function, or each step of a generator
 * or coroutine, in a region.
 *
 * Unlike a wrapper in Python, it adds no frame to tracebacks or to the depth of recursion. Every
 * attribute but its own few methods is the target's, `__class__` too, so `isinstance` and
 * `inspect` answer as they do for the target. */

#include "native.h"

#include <stddef.h>

/* `_region.py` has the same numbers. Each kind is a type, since `collections.abc` goes by which
 * methods a type has. */
typedef enum { FUNCTION, GENERATOR, COROUTINE, AWAITABLE_GENERATOR, ASYNC_GENERATOR, KINDS } Kind;

typedef struct {
    PyObject_HEAD
    Vectorcall call;
    PyObject *target;
    Region *region;
    /* See `Call`. The function keeps it alive, or else it is only never matched. */
    const void *namesake;
    /* What a function's call gives, or FUNCTION for a value that has no steps. */
    Kind result;
    PyObject *weak_references;
} Proxy;

static PyTypeObject *types[KINDS];
static PyObject *own_attributes, *function_type, *method_type;

static PyObject *call_function(PyObject *, PyObject *const *, size_t, PyObject *);

/* A proxy that is like `model`. It takes over the reference to `target`, which may be NULL. */
static PyObject *new_proxy(Kind kind, PyObject *target, const Proxy *model) {
    Proxy *proxy = target ? (Proxy *)PyType_GenericAlloc(types[kind], 0) : NULL;
    if (!proxy) {
        Py_XDECREF(target);
        return NULL;
    }
    proxy->call = call_function;
    proxy->target = target;
    proxy->region = (Region *)Py_NewRef((PyObject *)model->region);
    proxy->namesake = model->namesake;
    proxy->result = model->result;
    return (PyObject *)proxy;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((Proxy *)self)->target);
    Py_VISIT(((Proxy *)self)->region);
    Py_VISIT(Py_TYPE(self));
    return 0;
}

static void deallocate(PyObject *self) {
    Proxy *proxy = (Proxy *)self;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    if (proxy->weak_references) PyObject_ClearWeakRefs(self);
    Py_DECREF(proxy->target);
    Py_DECREF(proxy->region);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static PyObject *get_attribute(PyObject *self, PyObject *name) {
    PyObject *target = ((Proxy *)self)->target;
    if (PySet_Contains(own_attributes, name) == 1) {
        PyObject *own = PyObject_GenericGetAttr(self, name);
        if (own) return own;
        PyErr_Clear();
    }
    PyObject *value = PyObject_GetAttr(target, name);
    if (value || PyUnicode_CompareWithASCIIString(name, "__wrapped__") != 0) return value;
    PyErr_Clear();
    return Py_NewRef(target);
}

static int set_attribute(PyObject *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(((Proxy *)self)->target, name, value);
}

static PyObject *represent(PyObject *self) { return PyObject_Repr(((Proxy *)self)->target); }

/* Functions. */

static PyObject *named_arguments(PyObject *const *values, PyObject *names) {
    PyObject *named = PyDict_New();
    for (Py_ssize_t index = 0; named && index < PyTuple_Size(names); index++) {
        if (PyDict_SetItem(named, PyTuple_GetItem(names, index), values[index]) < 0)
            Py_CLEAR(named);
    }
    return named;
}

static PyObject *call_function(PyObject *self, PyObject *const *arguments, size_t flagged_count,
                               PyObject *names) {
    const Proxy *proxy = (Proxy *)self;
    /* The highest bit of the count is a flag. */
    PyObject *named = names ? named_arguments(arguments + (flagged_count << 1 >> 1), names) : NULL;
    if (names && !named) return NULL;
    bool has_steps = proxy->result != FUNCTION;
    if (!has_steps) region_enter(proxy->region, proxy->namesake);
    PyObject *result = PyObject_VectorcallDict(proxy->target, arguments, flagged_count, named);
    if (!has_steps) region_leave(proxy->region, result);
    Py_XDECREF(named);
    return has_steps ? new_proxy(proxy->result, result, proxy) : result;
}

static bool is_function(PyObject *object) {
    return PyObject_IsInstance(object, function_type) == 1;
}

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *owner) {
    PyObject *target = ((Proxy *)self)->target;
    descrgetfunc get = PyType_GetSlot(Py_TYPE(target), Py_tp_descr_get);
    if (!get) return Py_NewRef(self);
    if (is_function(target)) {
        return instance ? PyObject_CallFunctionObjArgs(method_type, self, instance, NULL)
                        : Py_NewRef(self);
    }
    PyObject *bound = get(target, instance, owner);
    if (bound != target) return new_proxy(FUNCTION, bound, (Proxy *)self);
    Py_DECREF(bound);
    return Py_NewRef(self);
}

/* Python makes class methods of two names, but only of functions that are no proxies. */
static PyObject *set_name(PyObject *self, PyObject *arguments) {
    PyObject *target = ((Proxy *)self)->target, *owner, *name;
    if (!PyArg_ParseTuple(arguments, "OU", &owner, &name)) return NULL;
    if (PyObject_HasAttrString(target, "__set_name__")) {
        return PyObject_CallMethod(target, "__set_name__", "OO", owner, name);
    }
    if (PyUnicode_CompareWithASCIIString(name, "__init_subclass__") != 0 &&
        PyUnicode_CompareWithASCIIString(name, "__class_getitem__") != 0) {
        return none();
    }
    PyObject *builtins = PyImport_ImportModule("builtins");
    PyObject *method = builtins ? PyObject_CallMethod(builtins, "classmethod", "O", self) : NULL;
    int status = method ? PyObject_SetAttr(owner, name, method) : -1;
    Py_XDECREF(builtins);
    Py_XDECREF(method);
    return status < 0 ? NULL : none();
}

static PyObject *itself(PyObject *self, PyObject *Py_UNUSED(arguments)) { return Py_NewRef(self); }

/* By its name, as a function is pickled. */
static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return PyObject_GetAttrString(((Proxy *)self)->target, "__qualname__");
}

/* Generators and coroutines. */

static PyObject *call_method(PyObject *self, const char *name, PyObject *arguments) {
    PyObject *method = PyObject_GetAttrString(((Proxy *)self)->target, name);
    PyObject *result = method ? PyObject_CallObject(method, arguments) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *step(PyObject *self, const char *name, PyObject *arguments) {
    const Proxy *proxy = (Proxy *)self;
    region_enter(proxy->region, proxy->namesake);
    return region_leave(proxy->region, call_method(self, name, arguments));
}

static PyObject *send(PyObject *self, PyObject *arguments) { return step(self, "send", arguments); }

static PyObject *throw(PyObject *self, PyObject *arguments) {
    return step(self, "throw", arguments);
}

static PyObject *close_steps(PyObject *self, PyObject *arguments) {
    return step(self, "close", arguments);
}

static PyObject *next(PyObject *self) {
    const Proxy *proxy = (Proxy *)self;
    iternextfunc advance = PyType_GetSlot(Py_TYPE(proxy->target), Py_tp_iternext);
    if (!advance) return PyErr_Format(PyExc_TypeError, "%R is not an iterator", proxy->target);
    region_enter(proxy->region, proxy->namesake);
    return region_leave(proxy->region, advance(proxy->target));
}

static PyObject *await_coroutine(PyObject *self) {
    return new_proxy(GENERATOR, call_method(self, "__await__", NULL), (Proxy *)self);
}

static PyObject *awaitable(PyObject *self, const char *name, PyObject *arguments) {
    return new_proxy(AWAITABLE_GENERATOR, call_method(self, name, arguments), (Proxy *)self);
}

static PyObject *anext(PyObject *self) { return awaitable(self, "__anext__", NULL); }

static PyObject *asend(PyObject *self, PyObject *arguments) {
    return awaitable(self, "asend", arguments);
}

static PyObject *athrow(PyObject *self, PyObject *arguments) {
    return awaitable(self, "athrow", arguments);
}

static PyObject *aclose(PyObject *self, PyObject *arguments) {
    return awaitable(self, "aclose", arguments);
}

static PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Proxy, call), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Proxy, weak_references), READONLY, NULL},
    {0},
};

static PyMethodDef function_methods[] = {
    {"__set_name__", set_name, METH_VARARGS, NULL},
    {"__deepcopy__", itself, METH_VARARGS, NULL},
    {"__reduce__", reduce, METH_VARARGS, NULL},
    {"__reduce_ex__", reduce, METH_VARARGS, NULL},
    {0},
};

static PyMethodDef step_methods[] = {
    {"send", send, METH_VARARGS, NULL},
    {"throw", throw, METH_VARARGS, NULL},
    {"close", close_steps, METH_VARARGS, NULL},
    {0},
};

static PyMethodDef async_methods[] = {
    {"asend", asend, METH_VARARGS, NULL},
    {"athrow", athrow, METH_VARARGS, NULL},
    {"aclose", aclose, METH_VARARGS, NULL},
    {0},
};

#define PROXY_TYPE(type_name, type_flags, ...)                                                 \
    {                                                                                          \
        .name = "ktau._native." type_name, .basicsize = sizeof(Proxy),                         \
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION | \
                 Py_TPFLAGS_IMMUTABLETYPE | (type_flags),                                      \
        .slots = (PyType_Slot[]) {                                                             \
            {Py_tp_traverse, traverse}, {Py_tp_dealloc, deallocate},                           \
                {Py_tp_getattro, get_attribute}, {Py_tp_setattro, set_attribute},              \
                {Py_tp_repr, represent}, {Py_tp_members, members}, __VA_ARGS__, {0}            \
        }                                                                                      \
    }

static PyType_Spec specs[KINDS] = {
    [FUNCTION] = PROXY_TYPE("function", Py_TPFLAGS_HAVE_VECTORCALL, {Py_tp_call, PyVectorcall_Call},
                            {Py_tp_descr_get, bind}, {Py_tp_methods, function_methods}),
    [GENERATOR] = PROXY_TYPE("generator", 0, {Py_tp_iter, PyObject_SelfIter},
                             {Py_tp_iternext, next}, {Py_tp_methods, step_methods}),
    [COROUTINE] =
        PROXY_TYPE("coroutine", 0, {Py_am_await, await_coroutine}, {Py_tp_methods, step_methods}),
    [AWAITABLE_GENERATOR] = PROXY_TYPE("awaitable", 0, {Py_am_await, PyObject_SelfIter},
                                       {Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, next},
                                       {Py_tp_methods, step_methods}),
    [ASYNC_GENERATOR] = PROXY_TYPE("async_generator", 0, {Py_am_aiter, PyObject_SelfIter},
                                   {Py_am_anext, anext}, {Py_tp_methods, async_methods}),
};

static PyObject *wrap(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Proxy model;
    PyObject *function, *namesake;
    unsigned result;
    if (!PyArg_ParseTuple(arguments, "O!OIO", region_type, &model.region, &function, &result,
                          &namesake)) {
        return NULL;
    }
    if (result >= KINDS) return PyErr_Format(PyExc_ValueError, "%u is no kind of result", result);
    model.result = result;
    model.namesake = namesake;
    return new_proxy(FUNCTION, Py_NewRef(function), &model);
}

PyMethodDef proxy_functions[] = {{"wrap", wrap, METH_VARARGS, NULL}, {0}};

int proxy_init(void) {
    for (Kind kind = 0; kind < KINDS; kind++) {
        types[kind] = (PyTypeObject *)PyType_FromSpec(&specs[kind]);
        if (!types[kind]) return -1;
    }
    PyObject *text = PyUnicode_FromString(
        "__call__ __get__ __set_name__ __reduce__ __reduce_ex__ __deepcopy__ __iter__ __next__ "
        "send throw close __await__ __aiter__ __anext__ asend athrow aclose");
    PyObject *names = text ? PyUnicode_Split(text, NULL, -1) : NULL;
    own_attributes = names ? PyFrozenSet_New(names) : NULL;
    PyObject *module = own_attributes ? PyImport_ImportModule("types") : NULL;
    function_type = module ? PyObject_GetAttrString(module, "FunctionType") : NULL;
    method_type = function_type ? PyObject_GetAttrString(module, "MethodType") : NULL;
    Py_XDECREF(text);
    Py_XDECREF(names);
    Py_XDECREF(module);
    return method_type ? 0 : -1;
}

/* A region as a context manager. */

#include "native.h"

static bool is_failure(PyObject *type) {
    return PyErr_GivenExceptionMatches(type, PyExc_Exception) &&
           !PyErr_GivenExceptionMatches(type, PyExc_StopIteration) &&
           !PyErr_GivenExceptionMatches(type, PyExc_StopAsyncIteration);
}

void region_enter(const Region *region, const void *namesake) {
    stack_push(&current_thread()->stack, (Call){.handle = region->handle, .namesake = namesake});
    for (Py_ssize_t index = 0; region->labels && index < PyTuple_Size(region->labels); index++) {
        ktau.label(PyBytes_AsString(PyTuple_GetItem(region->labels, index)));
    }
}

PyObject *region_leave(const Region *region, PyObject *result) {
    stack_leave_region(&this_thread.stack, region->handle, !result && is_failure(PyErr_Occurred()));
    return result;
}

static PyObject *enter_block(PyObject *self, PyObject *Py_UNUSED(unused)) {
    region_enter((Region *)self, NULL);
    return none();
}

static PyObject *leave_block(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    bool failed = count > 0 && is_failure(arguments[0]);
    stack_leave_region(&this_thread.stack, ((Region *)self)->handle, failed);
    return none();
}

static int initialize(PyObject *self, PyObject *arguments, PyObject *Py_UNUSED(named)) {
    PyObject *name, *file, *labels;
    unsigned line, flags;
    if (!PyArg_ParseTuple(arguments, "OOIIO!", &name, &file, &line, &flags, &PyTuple_Type,
                          &labels)) {
        return -1;
    }
    Py_ssize_t count = PyTuple_Size(labels);
    PyObject *encoded = PyTuple_New(count);
    for (Py_ssize_t index = 0; encoded && index < count; index++) {
        PyObject *label = encode(PyTuple_GetItem(labels, index));
        if (!label || PyTuple_SetItem(encoded, index, label) < 0) Py_CLEAR(encoded);
    }
    if (!encoded) return -1;
    Region *region = (Region *)self;
    Py_XDECREF(region->labels);
    region->labels = encoded;
    region->handle = region_handle(name, file, line, flags);
    return region->handle ? 0 : -1;
}

static void deallocate(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(((Region *)self)->labels);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"__enter__", enter_block, METH_NOARGS, NULL},
    {"__exit__", AS_METHOD(leave_block), METH_FASTCALL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_init, initialize},
    {Py_tp_dealloc, deallocate},
    {Py_tp_methods, methods},
    {0},
};

static PyType_Spec spec = {
    .name = "ktau._native.Region",
    .basicsize = sizeof(Region),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};

PyTypeObject *region_type;

int region_init(PyObject *module) {
    region_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return region_type ? PyModule_AddType(module, region_type) : -1;
}

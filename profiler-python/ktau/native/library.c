/* Loads libktau.so, and offers its controls to Python. */

#include "native.h"

#include <dlfcn.h>
#include <unistd.h>

struct Library ktau;

#define SYMBOL(name) {"ktau_" #name, &ktau.name}

static const struct {
    const char *name;
    void *place;
} symbols[] = {
    SYMBOL(beacon),        SYMBOL(region_get),  SYMBOL(region_resumed), SYMBOL(region_start),
    SYMBOL(region_stop),   SYMBOL(count_loss),  SYMBOL(label),          SYMBOL(flag_error),
    SYMBOL(event),         SYMBOL(metadata),    SYMBOL(name_thread),    SYMBOL(pause),
    SYMBOL(resume),        SYMBOL(set_enabled), SYMBOL(reset),          SYMBOL(collect),
    SYMBOL(dump),          SYMBOL(run_id),      SYMBOL(snapshot_take),  SYMBOL(measure),
    SYMBOL(snapshot_free),
};

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *path) {
    const char *file = PyBytes_AsString(path);
    if (!file) return NULL;
    void *library = dlopen(file, RTLD_NOW);
    if (!library) return PyErr_Format(PyExc_OSError, "%s", dlerror());
    for (size_t index = 0; index < Py_ARRAY_LENGTH(symbols); index++) {
        void *address = dlsym(library, symbols[index].name);
        if (!address) {
            return PyErr_Format(PyExc_OSError, "%s is older than this package", file);
        }
        memcpy(symbols[index].place, &address, sizeof address);
    }
    return none();
}

PyObject *encode(PyObject *text) {
    PyObject *string = PyObject_Str(text);
    if (!string) return NULL;
    PyObject *bytes = PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace");
    Py_DECREF(string);
    if (!bytes || (Py_ssize_t)strlen(PyBytes_AsString(bytes)) == PyBytes_Size(bytes)) return bytes;
    PyObject *escaped = PyObject_CallMethod(bytes, "replace", "cy", 0, "\\0");
    Py_DECREF(bytes);
    return escaped;
}

/* An argument that is text. None stays a null pointer, which the library warns of. */
typedef struct {
    PyObject *owner;
    const char *bytes;
} Text;

/* A converter for "O&". The caller releases the owner. */
static int to_text(PyObject *object, Text *text) {
    if (object == Py_None) return 1;
    text->owner = encode(object);
    text->bytes = text->owner ? PyBytes_AsString(text->owner) : NULL;
    return text->owner != NULL;
}

Handle region_handle(PyObject *name, PyObject *file, uint32_t line, uint32_t flags) {
    Text name_text = {0}, file_text = {0};
    Handle handle = NULL;
    if (to_text(name, &name_text) && to_text(file, &file_text)) {
        handle = ktau.region_get(name_text.bytes, file_text.bytes, line, flags);
        if (!handle) PyErr_NoMemory();
    }
    Py_XDECREF(name_text.owner);
    Py_XDECREF(file_text.owner);
    return handle;
}

static PyObject *call_with_text(void (*function)(const char *), PyObject *object) {
    Text text = {0};
    if (!to_text(object, &text)) return NULL;
    function(text.bytes);
    Py_XDECREF(text.owner);
    return none();
}

#define WITH_TEXT(name)                                                         \
    static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *object) { \
        return call_with_text(ktau.name, object);                               \
    }
#define WITHOUT_ARGUMENTS(name, action)                                               \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) { \
        action;                                                                       \
        return none();                                                                \
    }

WITH_TEXT(label)
WITH_TEXT(name_thread)
WITHOUT_ARGUMENTS(py_flag_error, ktau.flag_error())
WITHOUT_ARGUMENTS(py_pause, ktau.pause())
WITHOUT_ARGUMENTS(py_resume, ktau.resume())
WITHOUT_ARGUMENTS(py_reset, ktau.reset())
WITHOUT_ARGUMENTS(py_collect, ktau.collect())
WITHOUT_ARGUMENTS(count_hook_replaced, ktau.count_loss(LOSS_HOOK_REPLACED))
WITHOUT_ARGUMENTS(count_child_terminated, ktau.count_loss(LOSS_CHILD_TERMINATED))

static PyObject *event(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Text name = {0};
    double value;
    int is_parsed = PyArg_ParseTuple(arguments, "O&d", to_text, &name, &value);
    if (is_parsed) ktau.event(name.bytes, value);
    Py_XDECREF(name.owner);
    return is_parsed ? none() : NULL;
}

static PyObject *metadata(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Text key = {0}, value = {0};
    int is_parsed = PyArg_ParseTuple(arguments, "O&O&", to_text, &key, to_text, &value);
    if (is_parsed) ktau.metadata(key.bytes, value.bytes);
    Py_XDECREF(key.owner);
    Py_XDECREF(value.owner);
    return is_parsed ? none() : NULL;
}

static PyObject *set_enabled(PyObject *Py_UNUSED(module), PyObject *enabled) {
    ktau.set_enabled(enabled == Py_True);
    return none();
}

static PyObject *dump(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(ktau.dump() == 0);
}

static PyObject *dump_and_exit(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *named) {
    static char *names[] = {"status", NULL};
    int status;
    if (!PyArg_ParseTupleAndKeywords(arguments, named, "i:_exit", names, &status)) return NULL;
    ktau.dump();
    _exit(status);
}

static PyObject *run_id(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    const char *id = ktau.run_id();
    return id ? PyUnicode_DecodeFSDefault(id) : none();
}

static PyObject *is_recording(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(**ktau.beacon != 1);
}

static PyObject *summary(PyObject *Py_UNUSED(module), PyObject *all_threads) {
    Snapshot *snapshot = ktau.snapshot_take(all_threads == Py_True);
    PyObject *text = PyUnicode_FromString(snapshot->text);
    ktau.snapshot_free(snapshot);
    return text;
}

/* Replaces a callable by its result, or by NULL with an exception set. */
static void call_in_place(void *place) {
    PyObject **object = place;
    *object = PyObject_CallNoArgs(*object);
}

static PyObject *measure(PyObject *Py_UNUSED(module), PyObject *work) {
    PyObject *result = work;
    Cost cost = ktau.measure(call_in_place, &result);
    if (!result) return NULL;
    return Py_BuildValue("NN", result, PyBytes_FromStringAndSize((char *)&cost, sizeof cost));
}

PyMethodDef library_functions[] = {
    {"load", load, METH_O, NULL},
    {"label", py_label, METH_O, NULL},
    {"name_thread", py_name_thread, METH_O, NULL},
    {"count_hook_replaced", count_hook_replaced, METH_NOARGS, NULL},
    {"count_child_terminated", count_child_terminated, METH_NOARGS, NULL},
    {"flag_error", py_flag_error, METH_NOARGS, NULL},
    {"pause", py_pause, METH_NOARGS, NULL},
    {"resume", py_resume, METH_NOARGS, NULL},
    {"reset", py_reset, METH_NOARGS, NULL},
    {"collect", py_collect, METH_NOARGS, NULL},
    {"event", event, METH_VARARGS, NULL},
    {"metadata", metadata, METH_VARARGS, NULL},
    {"set_enabled", set_enabled, METH_O, NULL},
    {"dump", dump, METH_NOARGS, NULL},
    {"_exit", AS_METHOD(dump_and_exit), METH_VARARGS | METH_KEYWORDS, NULL},
    {"run_id", run_id, METH_NOARGS, NULL},
    {"is_recording", is_recording, METH_NOARGS, NULL},
    {"summary", summary, METH_O, NULL},
    {"measure", measure, METH_O, NULL},
    {0},
};

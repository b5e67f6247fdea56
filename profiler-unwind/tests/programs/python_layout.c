/* Prints a `PythonLayout` as the headers of one version of CPython have it. */

#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#if MINOR >= 14
#include <internal/pycore_interpframe_structs.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#endif

#define FIELD(name, value) printf("    " name ": %zu,\n", (size_t)(value))
#define OFFSET(name, type, member) FIELD(name, offsetof(type, member))

static size_t first_bit(const PyASCIIObject *string) {
    unsigned state;
    memcpy(&state, &string->state, sizeof state);
    return __builtin_ctz(state);
}

int main(void) {
    printf("PythonLayout {\n");
    OFFSET("runtime_interpreters", _PyRuntimeState, interpreters.head);
    OFFSET("interpreter_next", PyInterpreterState, next);
#if MINOR >= 11
    OFFSET("interpreter_threads", PyInterpreterState, threads.head);
#else
    OFFSET("interpreter_threads", PyInterpreterState, tstate_head);
#endif
    OFFSET("thread_next", PyThreadState, next);
    OFFSET("thread_id", PyThreadState, thread_id);
#if MINOR >= 13
    OFFSET("thread_frame", PyThreadState, current_frame);
    FIELD("cframe_frame", 0xffff);
#elif MINOR >= 11
    OFFSET("thread_frame", PyThreadState, cframe);
    OFFSET("cframe_frame", _PyCFrame, current_frame);
#else
    OFFSET("thread_frame", PyThreadState, frame);
    FIELD("cframe_frame", 0xffff);
#endif

#if MINOR >= 11
    OFFSET("frame_previous", _PyInterpreterFrame, previous);
#else
    OFFSET("frame_previous", PyFrameObject, f_back);
#endif
#if MINOR >= 13
    OFFSET("frame_code", _PyInterpreterFrame, f_executable);
#elif MINOR >= 11
    OFFSET("frame_code", _PyInterpreterFrame, f_code);
#else
    OFFSET("frame_code", PyFrameObject, f_code);
#endif
#if MINOR == 11
    OFFSET("frame_is_entry", _PyInterpreterFrame, is_entry);
#else
    FIELD("frame_is_entry", 0xffff);
#endif
#if MINOR >= 12
    OFFSET("frame_owner", _PyInterpreterFrame, owner);
    _Static_assert(FRAME_OWNED_BY_FRAME_OBJECT == 2 && FRAME_OWNED_BY_CSTACK > 2, "owners");
#else
    FIELD("frame_owner", 0xffff);
#endif

#if MINOR >= 11
    OFFSET("code_name", PyCodeObject, co_qualname);
#else
    OFFSET("code_name", PyCodeObject, co_name);
#endif
    OFFSET("code_file", PyCodeObject, co_filename);
    OFFSET("code_line", PyCodeObject, co_firstlineno);
#if MINOR >= 12
    OFFSET("code_version", PyCodeObject, co_version);
#else
    FIELD("code_version", 0xffff);
#endif

    OFFSET("string_length", PyASCIIObject, length);
    OFFSET("string_state", PyASCIIObject, state);
    PyASCIIObject kind = {.state.kind = 1}, compact = {.state.compact = 1};
    PyASCIIObject ascii = {.state.ascii = 1};
    if (first_bit(&compact) != first_bit(&kind) + 3 || first_bit(&ascii) != first_bit(&kind) + 4 ||
        offsetof(PyASCIIObject, hash) != offsetof(PyASCIIObject, length) + 8) {
        return 1;
    }
    FIELD("string_kind_bit", first_bit(&kind));
    FIELD("string_ascii", sizeof(PyASCIIObject));
    FIELD("string_wide", sizeof(PyCompactUnicodeObject));
    printf("}\n");
}

/* What the files of `ktau._native` share. Each file imports only from those declared before it.
 *
 * Every start and stop of a region happens here, in C, where no signal handler of Python's runs
 * and no RecursionError is raised. All of it runs under the interpreter lock. */

#ifndef KTAU_NATIVE_H
#define KTAU_NATIVE_H

#include <pyconfig.h>
/* One binary serves Python 3.10 and all later ones. Free-threaded builds have no such ABI. */
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030A0000
#endif
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <structmember.h>

/* Public since 3.9, and outside the limited API of 3.10. */
#ifndef Py_TPFLAGS_HAVE_VECTORCALL
#define Py_TPFLAGS_HAVE_VECTORCALL (1UL << 11)
#endif
PyAPI_FUNC(PyObject *) PyVectorcall_Call(PyObject *, PyObject *, PyObject *);
PyAPI_FUNC(PyObject *) PyObject_VectorcallDict(PyObject *, PyObject *const *, size_t, PyObject *);
typedef PyObject *(*Vectorcall)(PyObject *, PyObject *const *, size_t, PyObject *);

/* Py_RETURN_NONE of newer headers takes no reference, which older interpreters need. */
static inline PyObject *none(void) { return Py_NewRef(Py_None); }

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* library.c: libktau.so, which is found at run time. `ktau.h` documents its functions. */

typedef const struct ktau_region *Handle;

enum { GROUPS = 10 };

typedef struct {
    uint64_t wall_ns, user_ns, groups[GROUPS][3];
} Cost;

typedef struct {
    const void *calls;
    size_t count;
    uint64_t missing_threads;
    const char *text;
} Snapshot;

extern struct Library {
    const volatile uint64_t *const *beacon;
    Handle (*region_get)(const char *, const char *, uint32_t, uint32_t);
    Handle (*region_resumed)(Handle);
    void (*region_start)(Handle);
    void (*region_stop)(Handle);
    void (*count_loss)(int);
    void (*label)(const char *);
    void (*flag_error)(void);
    void (*event)(const char *, double);
    void (*metadata)(const char *, const char *);
    void (*name_thread)(const char *);
    void (*pause)(void);
    void (*resume)(void);
    void (*set_enabled)(int);
    void (*reset)(void);
    void (*collect)(void);
    int (*dump)(void);
    const char *(*run_id)(void);
    Snapshot *(*snapshot_take)(int);
    void (*snapshot_free)(Snapshot *);
    Cost (*measure)(void (*)(void *), void *);
} ktau;

/* `enum ktau_loss`. */
enum { LOSS_HOOK_REPLACED, LOSS_CALLS_MISSED, LOSS_CHILD_TERMINATED };

extern PyMethodDef library_functions[];
/* `str(text)` as bytes without a NUL. */
PyObject *encode(PyObject *text);
/* NULL, with an exception set, if a text cannot be encoded. */
Handle region_handle(PyObject *name, PyObject *file, uint32_t line, uint32_t flags);

/* stack.c: the calls that are open in the running thread or greenlet. */

typedef struct {
    /* NULL for a call that is only followed. */
    Handle handle;
    /* Its code object, frame or C function, or NULL for a region that the program marked. */
    const void *function;
    /* For a decorator's region: the code of the function, if both have one name. */
    const void *namesake;
} Call;

typedef struct {
    Call *calls;
    size_t depth, capacity;
} Stack;

typedef struct {
    Stack stack;
    /* How many modules there were when the thread last looked for greenlet, or -1 once found. */
    Py_ssize_t modules_seen;
    /* The beacon's value when the thread last told its profile what the hook costs. */
    uint64_t announced;
    bool has_profile_function;
} Thread;

extern _Thread_local Thread this_thread;

int stack_init(void);
void stack_push(Stack *stack, Call call);
void stack_leave_function(Stack *stack, const void *function, bool by_exception);
void stack_leave_region(Stack *stack, Handle handle, bool failed);
/* Ends the calls of functions. Marked regions go on. */
void stack_forget_functions(Stack *stack);
/* Gives the thread `stack`, and returns the one that it had. */
Stack stack_exchange(Thread *thread, Stack stack);

/* greenlets.c */

int greenlets_init(void);
/* The running thread, which from now on follows greenlets if the program has imported them. */
Thread *current_thread(void);

/* names.c: the regions of functions. None of these raises an exception. */

int names_init(void);
/* For the code of the running frame. NULL if it is ktau's own or cannot be named. */
Handle handle_of_code(PyObject *code);
/* False for ktau's own code, and for code that has not begun since the hook was set. */
bool is_shown(PyObject *code);
/* What identifies a function that is written in C, or NULL if `callable` is something else. */
const PyMethodDef *builtin_definition(PyObject *callable);
Handle handle_of_builtin(PyObject *callable, const PyMethodDef *definition);

/* hook.c: a region for every function. */

extern PyMethodDef hook_functions[];
int hook_init(PyObject *module);

/* launch.c */

extern PyMethodDef launch_functions[];

/* region.c */

typedef struct {
    PyObject_HEAD
    Handle handle;
    PyObject *labels; /* a tuple of bytes */
} Region;

extern PyTypeObject *region_type;
int region_init(PyObject *module);
void region_enter(const Region *region, const void *namesake);
/* Ends the region after a call that gave `result`, and returns that. */
PyObject *region_leave(const Region *region, PyObject *result);

/* proxy.c: what a decorator returns. */

extern PyMethodDef proxy_functions[];
int proxy_init(void);

#endif

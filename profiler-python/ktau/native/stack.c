/* A copy of the open calls, which the library needs in strict nesting. It lets a greenlet's calls
 * be put aside, and a marked region outlive the function that began it. */

#include "native.h"

#include <pthread.h>

enum { FIRST_CAPACITY = 16 };

_Thread_local Thread this_thread;

/* Its destructor frees the stack of a thread that ends. */
static pthread_key_t exit_key;

static void free_thread(void *thread) {
    free(((Thread *)thread)->stack.calls);
    *(Thread *)thread = (Thread){0};
}

int stack_init(void) {
    errno = pthread_key_create(&exit_key, free_thread);
    if (errno == 0) return 0;
    PyErr_SetFromErrno(PyExc_OSError);
    return -1;
}

static bool grow(Stack *stack) {
    size_t capacity = stack->capacity ? 2 * stack->capacity : FIRST_CAPACITY;
    Call *calls = realloc(stack->calls, capacity * sizeof *calls);
    if (!calls) return false;
    stack->calls = calls;
    stack->capacity = capacity;
    pthread_setspecific(exit_key, &this_thread);
    return true;
}

void stack_push(Stack *stack, Call call) {
    if (stack->depth == stack->capacity && !grow(stack)) {
        ktau.count_loss(LOSS_CALLS_MISSED);
        return;
    }
    stack->calls[stack->depth++] = call;
    if (call.handle) ktau.region_start(call.handle);
}

/* Stops the calls from this depth on, which stay on the stack. */
static void suspend(const Stack *stack, size_t from) {
    for (size_t index = stack->depth; index-- > from;) {
        if (stack->calls[index].handle) ktau.region_stop(stack->calls[index].handle);
    }
}

/* Starts them again, as no new calls. */
static void resume(const Stack *stack, size_t from) {
    for (size_t index = from; index < stack->depth; index++) {
        Call *call = &stack->calls[index];
        if (call->handle) call->handle = ktau.region_resumed(call->handle);
        if (call->handle) ktau.region_start(call->handle);
    }
}

Stack stack_exchange(Thread *thread, Stack stack) {
    Stack previous = thread->stack;
    suspend(&previous, 0);
    thread->stack = stack;
    resume(&stack, 0);
    return previous;
}

void stack_forget_functions(Stack *stack) {
    size_t kept = 0;
    suspend(stack, 0);
    for (size_t index = 0; index < stack->depth; index++) {
        if (!stack->calls[index].function) stack->calls[kept++] = stack->calls[index];
    }
    stack->depth = kept;
    resume(stack, 0);
}

/* Ends one call. Those inside it go on, in its caller. */
static void remove_call(Stack *stack, size_t index, bool failed) {
    Call *call = &stack->calls[index];
    suspend(stack, index + 1);
    if (failed) ktau.flag_error();
    if (call->handle) ktau.region_stop(call->handle);
    stack->depth--;
    memmove(call, call + 1, (stack->depth - index) * sizeof *call);
    resume(stack, index);
}

/* A region is open at the return of a function that yields inside a `with` block, as those of
 * `contextlib.contextmanager` do. At an exception, it is one whose `__exit__` a signal handler
 * has kept from running. */
static void leave_outer_function(Stack *stack, const void *function, bool by_exception) {
    size_t skipped = 0;
    for (size_t index = stack->depth; index-- > 0;) {
        if (stack->calls[index].function != function) {
            skipped += stack->calls[index].function != NULL;
            continue;
        }
        if (skipped > 0) ktau.count_loss(LOSS_CALLS_MISSED);
        if (skipped > 0 || by_exception) {
            suspend(stack, index);
            stack->depth = index;
        } else {
            remove_call(stack, index, false);
        }
        return;
    }
    /* A function that is older than the hook returns after all that are younger. A signal handler
     * can end one that has not begun. */
    if (skipped > 0 && !by_exception) ktau.count_loss(LOSS_CALLS_MISSED);
}

void stack_leave_function(Stack *stack, const void *function, bool by_exception) {
    if (stack->depth > 0 && stack->calls[stack->depth - 1].function == function) {
        Handle handle = stack->calls[--stack->depth].handle;
        if (handle) ktau.region_stop(handle);
    } else {
        leave_outer_function(stack, function, by_exception);
    }
}

static bool is_call_of(const Call *call, Handle handle) {
    return !call->function &&
           (call->handle == handle || call->handle == ktau.region_resumed(handle));
}

void stack_leave_region(Stack *stack, Handle handle, bool failed) {
    bool crosses_region = false;
    for (size_t index = stack->depth; index-- > 0;) {
        const Call *call = &stack->calls[index];
        if (!is_call_of(call, handle)) {
            crosses_region |= !call->function;
        } else if (crosses_region) {
            /* The library ends those inside it, and warns of them. */
            ktau.region_stop(call->handle);
            stack->depth = index;
            return;
        } else {
            remove_call(stack, index, failed);
            return;
        }
    }
    ktau.region_stop(handle);
}

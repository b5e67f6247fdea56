// A signal that comes while a thread registers, and whose handler jumps out of the library.
#include <dlfcn.h>
#include <ktau.h>
#include <setjmp.h>

#include "workload.h"

static sigjmp_buf landing;
static volatile sig_atomic_t is_armed;

// The library calls this as it registers a thread, with all signals blocked.
int pthread_setspecific(pthread_key_t key, const void *value) {
    if (is_armed) is_armed = 0, raise(SIGALRM);
    return ((typeof(pthread_setspecific) *)dlsym(RTLD_NEXT, "pthread_setspecific"))(key, value);
}

static void jump(int signal) { siglongjmp(landing, signal); }

static void *begin(void *unused) {
    if (sigsetjmp(landing, 1) == 0) {
        is_armed = 1;
        ktau_start("never");
        say("no jump");
    }
    WORK("later", 30);
    return unused;
}

static void first_region(void) {
    signal(SIGALRM, jump);
    join(start_thread(begin, 0));
}

MAIN(MODE(first_region))

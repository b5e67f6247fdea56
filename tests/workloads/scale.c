// Goes to ktau's limits. The argument says how far.
#include <ktau.h>

#include "workload.h"

static pthread_barrier_t everyone;

static void *work(void *waits) {
    WORK("work", 1);
    if (waits) pthread_barrier_wait(&everyone);
    return NULL;
}

static void run_threads(long count, long together) {
    pthread_attr_t small;
    size_t bytes = PTHREAD_STACK_MIN > 64 << 10 ? PTHREAD_STACK_MIN : 64 << 10;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, bytes) == 0);
    pthread_t *threads = calloc(together, sizeof *threads);
    CHECK(pthread_barrier_init(&everyone, NULL, together) == 0);
    for (; count > 0; count -= together) {
        for (long index = 0; index < together; index++)
            CHECK(pthread_create(&threads[index], &small, work, (void *)(long)(together > 1)) == 0);
        for (long index = 0; index < together; index++) join(threads[index]);
    }
}

static void live_threads(void) { run_threads(atol(argument), atol(argument)); }
static void passing_threads(void) { run_threads(atol(argument), 1); }

// A process that records waits for ktaud, which has then seen all those before it. One in every 200 does, so that
// the births never outrun the least reserve of slots, however slow ktaud is.
static void passing_processes(void) {
    for (volatile long count = atol(argument); count > 0; count--) {
        pid_t child = count % 200 == 0 ? fork() : vfork();
        if (child == 0) {
            if (count % 200 == 0) WORK("work", 0);
            getppids(1);
            _exit(0);
        }
        reap(child);
    }
}

static void deep(void) {
    for (long depth = atol(argument); depth > 0; depth--) ktau_start(depth % 2 ? "odd" : "even"), getppids(1);
    for (long depth = 1; depth <= atol(argument); depth++) ktau_stop(depth % 2 ? "odd" : "even");
}

// Each of so many callers calls each of as many callees.
static void wide(void) {
    for (long caller = 0; caller < atol(argument); caller++) {
        char outer[32], inner[32];
        snprintf(outer, sizeof outer, "caller %ld", caller);
        ktau_start(outer);
        for (long callee = 0; callee < atol(argument); callee++) {
            snprintf(inner, sizeof inner, "callee %ld", callee);
            WORK(inner, callee == caller);
        }
        ktau_stop(outer);
    }
}

static void overlong_name(void) {
    char *name = calloc(100001, 1);
    WORK(memset(name, 'x', 100000), 1);
    WORK("later", 30);
}

// Repeats the same work for each line of input.
static void steady(void) {
    say("ready %d", getpid());
    for (long calls; (calls = await_line()) >= 0;) {
        while (calls-- > 0) REGION("outer", WORK("inner", 1));
        say("done");
    }
}

MAIN(MODE(live_threads), MODE(passing_threads), MODE(passing_processes), MODE(deep), MODE(wide), MODE(overlong_name),
     MODE(steady))

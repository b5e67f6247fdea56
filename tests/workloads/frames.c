// A program without marks or frame pointers, whose functions are found on its stacks.
// link: none
// flags: -O2 -fomit-frame-pointer -fno-optimize-sibling-calls
#include <dlfcn.h>
#include <ucontext.h>

#include "workload.h"

// frames_marked.c is this program with a region for each function.
#ifndef MARK
#define MARK(name)
#endif
#define FUNCTION(name, ...)          \
    PROBED static void name(long n) { \
        MARK(#name);                  \
        (void)n;                      \
        __VA_ARGS__;                  \
    }

static volatile long sink;
static char *pages;

FUNCTION(ask, getppids(n))
FUNCTION(fault, touch(pages, n), pages += n * PAGE)
FUNCTION(nap, sleep_ms(n))
// These two have frames of one size, so `ask` has the same stack pointer below both.
FUNCTION(left, ask(n), fault(1))
FUNCTION(right, ask(2 * n), fault(2))
FUNCTION(sleepy, nap(n))

static void callers(void) {
    pages = fresh_pages(3 * 2000);
    for (int round = 0; round < 2000; round++) left(10), right(10);
    for (int round = 0; round < 3; round++) sleepy(5);
}

// A burst on a new stack, which has a counter in one of its frames.
FUNCTION(counting, for (volatile long turn = 0; turn < n; turn = turn + 1) ask(1))

static void burst(void) {
    say("ready");
    await_line();
    counting(100000);
    say("done");
    await_line();
}

FUNCTION(sized_at_run_time, volatile char room[n]; room[0] = 1; ask(300); sink = room[0])
FUNCTION(large, volatile char room[1 << 20]; room[0] = 1; ask(n); sized_at_run_time(100);
         sized_at_run_time(5000); sink = room[0])
FUNCTION(recurse, if (n == 0) ask(1000); else recurse(n - 1); sink = n)

PROBED static void handler(int signal) { ask(signal); }

FUNCTION(interrupted, struct sigaction action = {.sa_handler = handler, .sa_flags = (int)n};
         CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
         for (int round = 0; round < 50; round++) raise(SIGUSR1))
FUNCTION(on_own_stack, interrupted(0))
FUNCTION(on_other_stack, stack_t other = {.ss_sp = fresh_pages(16), .ss_size = 16 * PAGE};
         CHECK(sigaltstack(&other, NULL) == 0); interrupted(SA_ONSTACK))

PROBED static void coroutine(void) { ask(70); }

FUNCTION(switching, ucontext_t here; ucontext_t there; getcontext(&there);
         there.uc_stack.ss_sp = malloc(1 << 16); there.uc_stack.ss_size = 1 << 16;
         there.uc_link = &here; makecontext(&there, coroutine, 0); swapcontext(&here, &there))

// The vDSO has no fast way to read this clock, and makes the system call itself.
FUNCTION(through_vdso, while (n-- > 0) sink = clock_ns(CLOCK_THREAD_CPUTIME_ID))

PROBED static void *in_thread(void *count) {
    ask((long)count);
    return NULL;
}

static void shapes(void) {
    large(1000);
    recurse(2000);
    on_own_stack(0);
    on_other_stack(0);
    switching(0);
    through_vdso(40);
    join(start_thread(in_thread, 60));
    pid_t child = fork();
    if (child == 0) ask(80), _exit(0);
    reap(child);
}

// Each number has a stack of its own: its bits, as calls of `zero` and `one`.
static long number;
static void spell(long bits);
FUNCTION(zero, spell(n))
FUNCTION(one, spell(n))

static inline __attribute__((always_inline)) void spell(long bits) {
    if (bits == 0) getppids(1);
    else if (number >> (bits - 1) & 1) one(bits - 1);
    else zero(bits - 1);
}

// The test answers each line, and so can let ktaud catch up.
static void distinct(void) {
    long bits = atol(argument);
    for (number = 0; number < 1L << bits; number++) {
        if (number % 4096 == 0) say("more"), await_line();
        spell(bits);
    }
}

static long long spent_ns[3];

static inline __attribute__((always_inline)) void spend(int part, long steps) {
    long long start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (long step = 0; step < steps; step++) __asm__ volatile("");
    spent_ns[part] += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

FUNCTION(most, spend(0, 6 * n))
FUNCTION(some, spend(1, 3 * n))
FUNCTION(least, spend(2, n))

// Prints each function's time by its own clock.
static void split(void) {
    while (spent_ns[0] + spent_ns[1] + spent_ns[2] < atol(argument) * 1000000) {
        most(10000000), some(10000000), least(10000000);
    }
    say("%lld %lld %lld", spent_ns[0], spent_ns[1], spent_ns[2]);
}

// Each library is likely to be mapped where the one before it was.
static void plugins(void) {
    for (char *path = strtok(argument, ":"); path != NULL; path = strtok(NULL, ":")) {
        void *library = dlopen(path, RTLD_NOW);
        CHECK(library != NULL);
        ((void (*)(void))dlsym(library, "run"))();
        CHECK(dlclose(library) == 0);
    }
}

PROBED static void *idle(void *unused) {
    name_thread("idle");
    pause();
    return unused;
}

static void serve(void) {
    start_thread(idle, 0);
    say("ready");
    for (long count; (count = await_line()) >= 0; say("done")) ask(count);
}

MAIN(MODE(callers), MODE(burst), MODE(shapes), MODE(distinct), MODE(split), MODE(plugins),
     MODE(serve))

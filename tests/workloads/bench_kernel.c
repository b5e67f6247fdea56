// flags: -O2
// link: none
// What system calls, page faults, context switches and probed calls cost.

#include <semaphore.h>

#include "bench.h"

OPERATION(null_call, getppid())
OPERATION(yield, sched_yield())

// Saves a register, so that it has an entry and a return of its own, as real functions do.
__asm__(".globl probed\n.type probed, @function\nprobed: push %rbp\npop %rbp\nret\n.size probed, . - probed");
void probed(void);

static void probed_call_batch(long count) {
    for (long index = 0; index < count; index++) probed();
}

static void fault_batch(long count) {
    char *pages = fresh_pages(count);
    touch(pages, count);
    munmap(pages, count * PAGE);
}

static volatile int finished;

static void *keep_yielding(void *unused) {
    while (!finished) sched_yield();
    return unused;
}

// Two threads on one CPU, so each turn is two yields and two switches.
static void turn_batch(long count) { yield_batch(count); }

static void all(void) {
    pin();
    TIME_IN_TURN(TIMED(null_call, 1000), TIMED(yield, 500), TIMED(fault, 250));
    pthread_t other = start_thread(keep_yielding, 0);
    TIME_IN_TURN(TIMED(turn, 200));
    finished = 1;
    join(other);
}

static void few_calls(void) { TIME_IN_TURN(TIMED(null_call, 100)); }

static void probes(void) {
    pin();
    TIME_IN_TURN(TIMED(probed_call, 200));
}

static void *wake_often(void *unused) {
    for (;;) sleep_ms(10);
    return unused;
}

static void hundred_threads(void) {
    for (int thread = 1; thread < 100; thread++) start_thread(wake_often, 0);
    say("ready");
    await_line();
}

MAIN(MODE(all), MODE(few_calls), MODE(probes), MODE(hundred_threads))

// flags: -O2
// link: none
// What system calls, page faults, context switches and probed calls cost.
// only: x86_64

#include <sys/socket.h>

#include "bench.h"

#define EVENTS 200

static int stream;
static char *pages;

OPERATION(null_call, getppid())
OPERATION(socket_read, char byte; CHECK(read(stream, &byte, 1) < 0))
OPERATION(yield, sched_yield())

// Saves a register, so that it has an entry and a return of its own, as real functions do.
__asm__(".globl probed\n.type probed, @function\nprobed: push %rbp\npop %rbp\nret\n.size probed, . - probed");
void probed(void);

static void probed_call_batch(long count) {
    for (long index = 0; index < count; index++) probed();
}

// Reading maps the zero page. Allocating and clearing memory would add more noise than ktau costs.
static void fault_batch(long count) {
    for (long page = 0; page < count; page++) ((volatile char *)pages)[page * PAGE];
    madvise(pages, count * PAGE, MADV_DONTNEED);
}

static volatile int finished;

static void *keep_yielding(void *unused) {
    while (!finished) sched_yield();
    return unused;
}

static void turn_batch(long count) { yield_batch(count); }

// bpftrace costs nearly twice as much on the first CPU, which would flatter ktau.
static void pin_to_last_cpu(void) {
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    int cpu = CPU_SETSIZE - 1;
    while (!CPU_ISSET(cpu, &allowed)) cpu--;
    pin_to(cpu);
}

static void on_request(void) {
    pin_to_last_cpu();
    pages = fresh_pages(EVENTS);
    stream = socket(AF_INET, SOCK_STREAM, 0);
    for (say("ready"); await_line() >= 0; say("done")) {
        TIME_IN_TURN(TIMED(null_call, EVENTS), TIMED(socket_read, EVENTS), TIMED(fault, EVENTS),
                     TIMED(yield, EVENTS));
        finished = 0;
        pthread_t other = start_thread(keep_yielding, 0);
        TIME_IN_TURN(TIMED(turn, EVENTS / 2));
        finished = 1;
        join(other);
    }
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

MAIN(MODE(on_request), MODE(few_calls), MODE(probes), MODE(hundred_threads))
